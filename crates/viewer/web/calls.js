// The side panel: a function's callers and callees, or the functions that matter most while none is chosen.

import { calm, feed } from "./api.js";
import { byId, facts, fill, link, make, quiet, withBar } from "./dom.js";
import { shortName } from "./names.js";
import { SCOPE_KEYS, go, scope, state, watch } from "./state.js";
import { hasSource, unitOf } from "./toolbar.js";
import { amount, percent, relative, signed, verdict } from "./units.js";

/** @import {Calls, ChangedCalls, Difference, Figures, Overview} from "./api.js" */
/** @typedef {{name: string, text: string, detail: string, share: number, style?: string}} Entry */
/** @typedef {{modules: string[], total: string, own: string, callers: Entry[], callees: Entry[]}} Description */

const MOST_ROWS = 30;
const NAME_LETTERS = 34;
const overall = make("div");

/** @param {string} heading @param {Entry[]} entries @returns {HTMLElement[]} */
function ranking(heading, entries) {
  const buttons = entries.slice(0, MOST_ROWS).map(({ name, text, detail, share, style = "" }) => {
    const properties = { title: `${name}\n${detail}`, onclick: () => go({ function: name }) };
    const label = make("span", { className: "name" }, shortName(name, NAME_LETTERS));
    return withBar(make("button", properties, label, make("span", { className: style }, text)), share);
  });
  const more = entries.length - MOST_ROWS;
  const rest = entries.length === 0 ? "None" : more > 0 ? `and ${more} more` : "";
  return [make("h2", {}, heading), make("div", { className: "ranking", ariaLabel: heading }, ...buttons, quiet(rest))];
}

/** @param {[string, number][]} rows @param {number} whole @param {string} unit @returns {Entry[]} */
const costEntries = (rows, whole, unit) =>
  rows.map(([name, cost]) => ({ name, text: percent(cost, whole), detail: amount(cost, unit), share: cost / whole }));

/** @param {Figures} figures @param {string} unit @returns {string} */
const changeText = ([before, after], unit) =>
  `${amount(before, unit)} → ${amount(after, unit)} (${relative(before, after)})`;

/** @param {[string, Figures][]} rows @param {string} unit @returns {Entry[]} */
function changeEntries(rows, unit) {
  const largest = rows.reduce((most, [, [before, after]]) => Math.max(most, Math.abs(after - before)), 0);
  return rows.map(([name, figures]) => {
    const [before, after, , significant] = figures;
    const [text, style] = [signed(after - before, unit), verdict({ before, after, significant })];
    return { name, text, style, detail: changeText(figures, unit), share: (after - before) / largest };
  });
}

/** @param {Calls | ChangedCalls} calls @param {string} unit @returns {Description} */
function describe(calls, unit) {
  if (!("whole" in calls)) {
    const [callers, callees] = [changeEntries(calls.callers, unit), changeEntries(calls.callees, unit)];
    return { modules: [], total: changeText(calls.total, unit), own: changeText(calls.own, unit), callers, callees };
  }
  const { whole, own, total, modules } = calls;
  /** @param {number} weight @returns {string} */
  const cost = (weight) => `${amount(weight, unit)} (${percent(weight, whole)})`;
  const [callers, callees] = [costEntries(calls.callers, total, unit), costEntries(calls.callees, total, unit)];
  return { modules, total: cost(total), own: cost(own), callers, callees };
}

/** Fills the panel of a comparison for when no function is chosen. @param {Difference} difference @returns {void} */
export function showChangedFunctions({ functions, unit }) {
  /** @type {[string, Figures][]} */
  const rows = functions.flatMap(({ name, self }) =>
    self?.significant ? [[name, [self.before, self.after, self.noise, true]]] : [],
  );
  fill(overall, ...ranking("Self cost changed beyond noise", changeEntries(rows, unit)));
}

/** @param {Overview} overview @returns {void} */
export function startCalls(overview) {
  const [panel, chosen] = [byId("calls"), make("div")];
  fill(panel, overall, chosen);
  const close = () => link("Close", () => go({ function: "" }));

  const requestCostliest = feed(
    "functions",
    ({ rows, total }) => {
      /** @type {[string, number][]} */
      const list = rows.filter((row) => row.own !== 0).map((row) => [row.name, row.own]);
      fill(overall, ...ranking("Most self cost", costEntries(list.slice(0, MOST_ROWS), total, unitOf(overview))));
    },
    (text) => fill(overall, quiet(text)),
  );
  const requestCalls = feed(
    "calls",
    (calls, asked) => {
      const { modules, total, own, callers, callees } = describe(calls, unitOf(overview));
      const source = hasSource(overview) && link("Source", () => go({ tab: "source" }));
      const highlight = link("Highlight", () => go({ tab: "flame", search: asked.function, focus: [] }));
      fill(
        chosen,
        make("h3", {}, asked.function),
        quiet(modules.join(", ")),
        make("div", { className: "actions" }, source, highlight, close()),
        facts([
          ["Total", total],
          ["Self", own],
        ]),
        ...ranking("Callers", callers),
        ...ranking("Callees", callees),
      );
    },
    (text) => fill(chosen, make("h3", {}, state.function), make("p", {}, quiet(text)), close()),
  );
  watch(["tab", "function", ...SCOPE_KEYS], async () => {
    // Finding callers takes a pass over all stacks, which must not hold up the zoom that the same click asked for.
    if (state.function && !byId("flame").hidden) await Promise.resolve().then(calm);
    [overall.hidden, chosen.hidden] = [state.function !== "", state.function === ""];
    if (panel.hidden) return;
    if (state.function) requestCalls({ scope: scope(), function: state.function });
    else if (!overview.compared) requestCostliest({ scope: scope(), search: "", limit: 2 * MOST_ROWS });
  });
}
