// A table that sorts by any column.

import { fill, link, make, withBar } from "./dom.js";
import { state, update } from "./state.js";
import { count } from "./units.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: Row) => string} text
 * @property {(row: Row) => number} [value] Makes it a column of numbers.
 * @property {(row: Row) => number} [share] Draws a bar behind the text.
 * @property {(row: Row) => string} [style] A class for the cell.
 * @property {boolean} [wide] Takes the room that the others leave.
 */

const PAGE_ROWS = 200;

/** @template Row @param {Column<Row>} column @param {Row} row @returns {HTMLElement} */
function cell({ text, value, share, style, wide }, row) {
  const className = [value && "number", wide && "wide", style?.(row)].filter(Boolean).join(" ");
  const element = make("td", { className, title: value ? "" : text(row) }, text(row));
  return share ? withBar(element, share(row)) : element;
}

/** A row that a click or Enter picks. @param {HTMLElement} row @param {() => void} pick @returns {void} */
export function makePickable(row, pick) {
  row.tabIndex = 0;
  row.onclick = () => {
    for (const other of row.parentElement?.children ?? []) other.ariaSelected = String(other === row);
    pick();
  };
  row.onkeydown = (event) => {
    const step = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling, Enter: row }[event.key];
    if (!(step instanceof HTMLElement)) return;
    event.preventDefault();
    step.focus();
    step.click();
  };
}

/** Numbers start with the largest, and names with A.
 * @template Row
 * @param {Column<Row>[]} columns @param {Row[]} rows @param {string} usualSort
 * @param {(element: HTMLElement, row: Row) => void} [adorn] @returns {HTMLElement} */
export function sortableTable(columns, rows, usualSort, adorn) {
  const sort = columns.some(({ heading }) => heading === state.sort.replace(/^-/, "")) ? state.sort : usualSort;
  const isReversed = sort.startsWith("-");
  const by = columns.find(({ heading }) => heading === sort.replace(/^-/, ""));
  /** @param {Row} a @param {Row} b @returns {number} */
  const compare = (a, b) => (!by ? 0 : by.value ? by.value(b) - by.value(a) : by.text(a).localeCompare(by.text(b)));
  const sorted = rows.toSorted((a, b) => (isReversed ? compare(b, a) : compare(a, b)));
  const headings = columns.map((column) => {
    const onclick = () => update({ sort: sort === column.heading ? `-${sort}` : column.heading });
    const ariaSort = column !== by ? null : Boolean(column.value) === isReversed ? "ascending" : "descending";
    return make(
      "th",
      { className: column.value ? "number" : "", ariaSort },
      make("button", { onclick }, column.heading),
    );
  });
  const [body, more] = [make("tbody"), make("p", { className: "note" })];
  const addPage = () => {
    for (const row of sorted.slice(body.children.length, body.children.length + PAGE_ROWS)) {
      const element = body.appendChild(make("tr", {}, ...columns.map((column) => cell(column, row))));
      adorn?.(element, row);
    }
    const rest = sorted.length - body.children.length;
    fill(more, rest > 0 && link(`Show more of the other ${count(rest)}`, addPage));
  };
  addPage();
  return make("div", {}, make("table", {}, make("thead", {}, make("tr", {}, ...headings)), body), more);
}
