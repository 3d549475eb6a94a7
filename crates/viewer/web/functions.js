// The table of functions.

import { feed } from "./api.js";
import { byId, fill, make, matches, message } from "./dom.js";
import { SCOPE_KEYS, go, scope, state, update, watch } from "./state.js";
import { makePickable, sortableTable } from "./table.js";
import { emptyScope, hasSource, unitOf } from "./toolbar.js";
import { amount, count, percent } from "./units.js";

/** @import {FunctionRow, Overview, Questions} from "./api.js" */
/** @import {Column} from "./table.js" */

const MOST_ROWS = 5000;

/** @param {string} unit @param {number} whole @returns {Column<FunctionRow>[]} */
function columns(unit, whole) {
  /** @param {string} heading @param {(row: FunctionRow) => number} value @returns {Column<FunctionRow>[]} */
  const cost = (heading, value) => [
    { heading, value, text: (row) => amount(value(row), unit) },
    { heading: `${heading} %`, value, text: (row) => percent(value(row), whole), share: (row) => value(row) / whole },
  ];
  return [
    ...cost("Self", (row) => row.own),
    ...cost("Total", (row) => row.total),
    { heading: "Function", text: (row) => row.name, wide: true, style: (row) => (row.inlined ? "inlined" : "") },
    { heading: "Module", text: (row) => row.module, style: () => "quiet" },
  ];
}

/** @param {Overview} overview @returns {void} */
export function startFunctions(overview) {
  const pane = byId("functions");
  /** @type {Questions["functions"][1] | null} */
  let shown = null;
  const show = () => {
    if (!shown) return;
    const rows = shown.rows.filter((row) => matches(row.name, state.search));
    const table = sortableTable(columns(unitOf(overview), shown.total), rows, "Self", (element, row) => {
      element.ariaSelected = String(row.name === state.function);
      element.ondblclick = () => hasSource(overview) && go({ tab: "source" });
      makePickable(element, () => update({ function: row.name }));
    });
    const empty = shown.total === 0 ? emptyScope() : `No function's name holds “${state.search}”.`;
    const omitted = `${count(shown.omitted)} cheaper functions are left out.`;
    fill(
      pane,
      rows.length > 0 ? table : message(empty),
      shown.omitted > 0 && make("p", { className: "note" }, omitted),
    );
  };
  const request = feed(
    "functions",
    (answer) => {
      shown = answer;
      show();
    },
    (text) => fill(pane, message(text)),
  );
  watch(["tab", "search", ...SCOPE_KEYS], () => {
    if (!pane.hidden) request({ scope: scope(), search: state.search, limit: MOST_ROWS });
  });
  watch(["sort", "tab"], show);
}
