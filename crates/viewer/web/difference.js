// The tables of a comparison.

import { showNotes } from "./about.js";
import { feed } from "./api.js";
import { showChangedFunctions } from "./calls.js";
import { byId, fill, matches, message } from "./dom.js";
import { SCOPE_KEYS, scope, state, update, watch } from "./state.js";
import { makePickable, sortableTable } from "./table.js";
import { amount, relative, signed, verdict } from "./units.js";

/** @import {Change, ChangeRow, Difference} from "./api.js" */
/** @import {Column} from "./table.js" */

/** @param {Change} change @returns {number} */
const growth = ({ before, after }) => after - before;

/** @param {string} heading @param {string} unit @param {ChangeRow[]} rows @returns {Column<ChangeRow>[]} */
function columns(heading, unit, rows) {
  /** @param {string} heading @param {(row: ChangeRow) => Change} change @returns {Column<ChangeRow>} */
  const changeColumn = (heading, change) => ({
    heading,
    value: (row) => growth(change(row)),
    text: (row) => signed(growth(change(row)), unit),
    style: (row) => verdict(change(row)),
  });
  /** @param {ChangeRow} row @returns {number} */
  const ratio = (row) => growth(row) / Math.max(Math.abs(row.before), Number.EPSILON);
  return [
    ...(rows[0]?.self ? [changeColumn("Self change", (row) => row.self ?? row)] : []),
    changeColumn("Change", (row) => row),
    { heading: "Change %", value: ratio, text: (row) => relative(row.before, row.after), style: verdict },
    { heading: "Before", value: (row) => row.before, text: (row) => amount(row.before, unit) },
    { heading: "After", value: (row) => row.after, text: (row) => amount(row.after, unit) },
    { heading: "Noise", value: (row) => row.noise, text: (row) => `±${amount(row.noise, unit)}`, style: () => "quiet" },
    { heading, text: (row) => (row.state ? `${row.name} (${row.state})` : row.name), wide: true },
  ];
}

/** @param {HTMLElement} element @param {ChangeRow} row @returns {void} */
function offerFunction(element, { name }) {
  element.ariaSelected = String(name === state.function);
  makePickable(element, () => update({ function: name }));
}

/** @param {Difference} difference @returns {void} */
function showTables({ unit, functions, slices, thread_states: states }) {
  /** @type {[string, string, string, ChangeRow[]][]} */
  const tables = [
    ["functions", "Function", unit, functions],
    ["slices", "Slice", "seconds", slices],
    ["states", "Thread", "seconds", states],
  ];
  for (const [id, heading, unit, all] of tables.filter(([id]) => !byId(id).hidden)) {
    const rows = all.filter((row) => matches(row.name, state.search));
    const table = sortableTable(columns(heading, unit, rows), rows, "", id === "functions" ? offerFunction : undefined);
    const empty = all.length > 0 ? `No name holds “${state.search}”.` : "One side has nothing here for this choice.";
    fill(byId(id), rows.length > 0 ? table : message(empty));
  }
}

/** @param {Difference} difference @returns {void} */
function showTotal({ total, unit }) {
  if (!total) return;
  const noise = total.significant ? "" : ", within noise";
  const text = `${amount(total.before, unit)} → ${amount(total.after, unit)} (${relative(total.before, total.after)}${noise})`;
  Object.assign(byId("subtitle"), { textContent: text, className: verdict(total) });
}

/** @returns {void} */
export function startDifference() {
  /** @type {Difference | null} */
  let shown = null;
  const request = feed(
    "difference",
    (difference) => {
      shown = difference;
      for (const show of [showTables, showTotal, showChangedFunctions]) show(difference);
      showNotes(difference.notes);
    },
    (text) => {
      shown = null;
      for (const id of ["functions", "slices", "states"]) fill(byId(id), message(text));
    },
  );
  watch(SCOPE_KEYS, () => request({ scope: scope() }));
  watch(["tab", "search", "sort"], () => shown && showTables(shown));
}
