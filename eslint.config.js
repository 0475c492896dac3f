"use strict";

const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    ignores: ["web/**"],
    languageOptions: { sourceType: "commonjs", globals: globals.node },
  },
  {
    files: ["web/**"],
    rules: {
      // The scripts share one scope. tsc, which sees them all at once, finds undefined names.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names and source are text, never markup.",
        })),
      ],
    },
  },
];
