// What the file holds, and how far it can be trusted.

import { byId, facts, fill, make, quiet } from "./dom.js";
import { count, duration } from "./units.js";

/** @import {About, Overview} from "./api.js" */

/** @param {number} warnings @param {HTMLElement[]} items @param {HTMLElement[]} rest @returns {void} */
function showTrust(warnings, items, ...rest) {
  const label = warnings === 0 ? "No warnings" : `⚠ ${warnings} warning${warnings === 1 ? "" : "s"}`;
  Object.assign(byId("trust"), { textContent: label, className: warnings === 0 ? "" : "warning" });
  const list =
    items.length > 0 ? make("ul", {}, ...items) : make("p", {}, "No data was lost, cut short or left unnamed.");
  fill(byId("about"), make("h2", {}, "How far to trust this"), list, ...rest);
}

/** @param {string[]} notes @returns {void} */
export function showNotes(notes) {
  showTrust(
    notes.length,
    notes.map((note) => make("li", {}, note)),
  );
}

/** @param {Overview} overview @param {About} about @returns {void} */
export function showAbout(overview, about) {
  const events = Object.values(about.trace_events).reduce((sum, events) => sum + events, 0);
  /** @type {[string, number][]} */
  const sizes = [
    ["samples", about.samples],
    ["kernel events", events],
    ["slices", about.slices],
    ["threads", about.threads],
  ];
  const summary = sizes.filter(([, size]) => size > 1).map(([name, size]) => `${count(size)} ${name}`);
  byId("subtitle").textContent = [...(overview.duration ? [duration(overview.duration)] : []), ...summary].join(" · ");

  const items = about.problems.map(({ kind, count: times, message, severity }) => {
    const name = make("b", { className: severity === "note" ? "" : "warning" }, kind.replaceAll("_", " "));
    return make("li", {}, name, quiet(` (${count(times)}) `), message);
  });
  /** @type {[string, number][]} */
  const stacks = Object.entries(about.stacks).map(([name, size]) => [`${name} stacks`, size]);
  const counts = [.../** @type {[string, number][]} */ ([["processes", about.processes]]), ...sizes, ...stacks];
  showTrust(
    about.problems.filter(({ severity }) => severity !== "note").length,
    items,
    make("h2", {}, "The recording"),
    facts([
      ["format", about.format],
      ...Object.entries(about.metadata),
      ...counts.map(([name, size]) => /** @type {[string, string]} */ ([name, size === 0 ? "" : count(size)])),
    ]),
  );
}
