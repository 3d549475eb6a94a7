import js from "@eslint/js";
import globals from "globals";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default [
  { ignores: ["target/", "**/.venv/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message: "Names from a recording must stay text." })),
      ],
    },
  },
  { files: ["crates/viewer/tests/**"], languageOptions: { globals: globals.node } },
  // Programs that are profiled bend the rules to steer the JIT compiler.
  { files: ["crates/proftrace/tests/pages/**"], rules: { "no-func-assign": "off" } },
  { files: ["crates/report/src/flame_graph/*.js"], languageOptions: { sourceType: "script" } },
];
