import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const HTML_SINKS = "innerHTML|outerHTML|insertAdjacentHTML|setHTMLUnsafe|srcdoc";

export default defineConfig(
  globalIgnores(["target", "**/dist", "**/.*/", "tests/fuzz/target", "functions/console/assets/vendor", "functions/console/bundle"]),
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["**/*.{ts,mts,tsx}"], extends: [typescript.configs.recommended] },
  { ignores: ["functions/console/**"], languageOptions: { globals: globals.node } },
  {
    files: ["functions/console/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: `Identifier[name=/^(${HTML_SINKS})$/]`,
          message: "Model output and file names must stay text: build nodes with h() from lib/dom.js.",
        },
      ],
    },
  },
);
