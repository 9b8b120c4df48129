import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const PARSES_MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment"];

export default defineConfig(js.configs.recommended, typescript.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    // The type checker knows the globals.
    "no-undef": "off",
    eqeqeq: "error",
    "no-restricted-properties": ["error", ...PARSES_MARKUP.map((property) => ({ property, message: "Use h()." }))],
  },
});
