// The side panel: a function's callers and callees, or the costliest functions while none is chosen.

import { calm, feed } from "./api.js";
import { byId, facts, fill, link, make, quiet, withBar } from "./dom.js";
import { SCOPE_KEYS, go, scope, state, watch } from "./state.js";
import { unitOf } from "./toolbar.js";
import { amount, percent } from "./units.js";

/** @import {Overview} from "./api.js" */

const MOST_ROWS = 30;

/** @param {string} heading @param {[string, number][]} rows @param {number} whole @param {string} unit
 * @returns {HTMLElement[]} */
function ranking(heading, rows, whole, unit) {
  const buttons = rows.slice(0, MOST_ROWS).map(([name, weight]) => {
    const properties = { title: `${name}\n${amount(weight, unit)}`, onclick: () => go({ function: name }) };
    const button = make("button", properties, make("span", { className: "name" }, name), percent(weight, whole));
    return withBar(button, weight / whole);
  });
  const rest = rows.length === 0 ? "None" : rows.length > MOST_ROWS ? `and ${rows.length - MOST_ROWS} more` : "";
  return [make("h2", {}, heading), make("div", { className: "ranking", ariaLabel: heading }, ...buttons, quiet(rest))];
}

/** @param {Overview} overview @returns {void} */
export function startCalls(overview) {
  const panel = byId("calls");
  const [costliest, chosen] = [make("div"), make("div")];
  fill(panel, costliest, chosen);
  const close = () => link("Close", () => go({ function: "" }));

  const requestCostliest = feed(
    "functions",
    ({ rows, total }) => {
      /** @type {[string, number][]} */
      const list = rows.filter((row) => row.own !== 0).map((row) => [row.name, row.own]);
      fill(costliest, ...ranking("Most self cost", list.slice(0, MOST_ROWS), total, unitOf(overview)));
    },
    (text) => fill(costliest, quiet(text)),
  );
  const requestCalls = feed(
    "calls",
    ({ whole, own, total, modules, callers, callees }, asked) => {
      const unit = unitOf(overview);
      /** @param {number} weight @returns {string} */
      const cost = (weight) => `${amount(weight, unit)} (${percent(weight, whole)})`;
      const source = link("Source", () => go({ tab: "source" }));
      const highlight = link("Highlight", () => go({ tab: "flame", search: asked.function, focus: [] }));
      fill(
        chosen,
        make("h3", {}, asked.function),
        quiet(modules.join(", ")),
        make("div", { className: "actions" }, source, highlight, close()),
        facts([
          ["Total", cost(total)],
          ["Self", cost(own)],
        ]),
        ...ranking("Callers", callers, total, unit),
        ...ranking("Callees", callees, total, unit),
      );
    },
    (text) => fill(chosen, make("h3", {}, state.function), make("p", {}, quiet(text)), close()),
  );
  watch(["tab", "function", ...SCOPE_KEYS], async () => {
    [costliest.hidden, chosen.hidden] = [state.function !== "", state.function === ""];
    if (panel.hidden) return;
    // Finding callers takes a pass over all stacks, which must not hold up the zoom that the same click asked for.
    if (state.function && state.tab === "flame") await Promise.resolve().then(calm);
    if (state.function) requestCalls({ scope: scope(), function: state.function });
    else requestCostliest({ scope: scope(), search: "", limit: 2 * MOST_ROWS });
  });
}
