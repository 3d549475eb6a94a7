// A function's cost by source line.

import { feed } from "./api.js";
import { byId, fill, make, message, withBar } from "./dom.js";
import { SCOPE_KEYS, scope, state, watch } from "./state.js";
import { unitOf } from "./toolbar.js";
import { amount } from "./units.js";

/** @import {Line, Overview} from "./api.js" */

/** @param {Line[]} lines @param {string} unit @returns {HTMLElement} */
function listing(lines, unit) {
  const most = lines.reduce((most, line) => Math.max(most, Math.abs(line.total)), 0);
  /** @param {number} weight @returns {HTMLElement} */
  const cost = (weight) => make("td", { className: "number" }, weight === 0 ? "" : amount(weight, unit));
  const rows = lines.flatMap(({ line, self, total, text }, index) => {
    const cells = [cost(self), cost(total), make("td", { className: "number quiet" }, String(line || "?"))];
    const className = Math.abs(total) === most ? "hottest" : "";
    const row = make("tr", { className }, ...cells, withBar(make("td", { className: "wide" }, text), total / most));
    const skips = text !== null && line > (lines[index - 1]?.line ?? line) + 1;
    return skips ? [make("tr", {}, make("td", { colSpan: 3, className: "number quiet" }, "⋮")), row] : [row];
  });
  const headings = ["Self", "Total", "Line"].map((text) => make("th", { className: "number" }, text));
  return make("table", {}, make("thead", {}, make("tr", {}, ...headings, make("th"))), make("tbody", {}, ...rows));
}

/** @param {Overview} overview @returns {void} */
export function startSource(overview) {
  const pane = byId("source");
  const content = make("div");
  const hint = message("Choose a function in the flame graph, the table or the list to see its cost by line.");
  fill(pane, hint, content);
  const request = feed(
    "source",
    ({ files, notes }) => {
      fill(
        content,
        ...notes.map((note) => make("p", { className: "note warning" }, note)),
        ...files.flatMap(({ path, lines }) => [make("h3", {}, path), listing(lines, unitOf(overview))]),
        files.length + notes.length === 0 && message("None of the chosen samples lies in this function."),
      );
      const hottest = content.querySelector(".hottest")?.getBoundingClientRect().top ?? 0;
      pane.scrollTop += hottest - pane.getBoundingClientRect().top - pane.clientHeight / 2;
    },
    (text) => fill(content, message(text)),
  );
  watch(["tab", "function", ...SCOPE_KEYS], () => {
    [hint.hidden, content.hidden] = [state.function !== "", state.function === ""];
    if (!pane.hidden && state.function) request({ scope: scope(), function: state.function });
  });
}
