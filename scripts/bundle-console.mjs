// Bundles the console into functions/console/bundle, which is committed so that building Myelin needs no Node.
// With --check it fails if that is out of date, and writes nothing.
import { readFileSync } from "node:fs";

import { build } from "esbuild";

const CONSOLE = "functions/console";
const check = process.argv.includes("--check");
const license = readFileSync(`${CONSOLE}/assets/vendor/marked.LICENSE.txt`, "utf8");

const { outputFiles = [] } = await build({
  entryPoints: ["main.js", "styles/index.css"].map((file) => ({ in: `${CONSOLE}/assets/${file}`, out: "console" })),
  outdir: `${CONSOLE}/bundle`,
  bundle: true,
  format: "esm",
  minify: true,
  footer: { js: `/* This includes marked, under this license.\n\n${license}*/` },
  write: !check,
});

for (const { path, text } of outputFiles) {
  if (readFileSync(path, "utf8") !== text) {
    console.error(`${path} is out of date: run npm run bundle`);
    process.exitCode = 1;
  }
}
