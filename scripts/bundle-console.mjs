// Bundles the console into functions/console/bundle, which is committed so that building Myelin needs no Node.
// With --check it fails if that is out of date, and writes nothing.
import { readFileSync } from "node:fs";

import { build } from "esbuild";

const CONSOLE = "functions/console";
const check = process.argv.includes("--check");
const license = readFileSync(`${CONSOLE}/assets/vendor/marked.LICENSE.txt`, "utf8");

const common = { bundle: true, minify: true };

// The styles travel in the script, which leaves one more of a first load's five requests for the API.
const styles = await build({ ...common, entryPoints: [`${CONSOLE}/assets/styles/index.css`], write: false });
const adoptStyles = `document.adoptedStyleSheets=[new CSSStyleSheet];
document.adoptedStyleSheets[0].replaceSync(${JSON.stringify(styles.outputFiles[0].text)});`;

const { outputFiles = [] } = await build({
  ...common,
  entryPoints: [`${CONSOLE}/assets/main.js`],
  outfile: `${CONSOLE}/bundle/console.js`,
  format: "esm",
  banner: { js: adoptStyles },
  footer: { js: `/* This includes marked, under this license.\n\n${license}*/` },
  write: !check,
});

for (const { path, text } of outputFiles) {
  if (readFileSync(path, "utf8") !== text) {
    console.error(`${path} is out of date: run npm run bundle`);
    process.exitCode = 1;
  }
}
