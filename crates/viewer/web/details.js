// The panel that describes the timeline's selected item or range.

import { byId, facts, fill, link, make, message, withBar } from "./dom.js";
import { go } from "./state.js";
import { count, duration, moment, percent } from "./units.js";

/** @import {Details, Questions} from "./api.js" */
/** @import {Timeline} from "./timeline.js" */

const HINT =
  "Click anything on the timeline to see its details, or drag across it to select a range. W, A, S and D zoom and move.";

/** @param {string} heading @param {HTMLElement} content @returns {HTMLElement | false} */
const column = (heading, content) => content.children.length > 0 && make("div", {}, make("h2", {}, heading), content);

/** @param {string} text @returns {void} */
export function showNoDetails(text = HINT) {
  fill(byId("details"), message(text));
}

/** @param {Questions["running"][1]} running @param {[number, number]} range @returns {void} */
export function showRunning({ threads, total, omitted }, [start, end]) {
  if (threads.length === 0) return showNoDetails("No thread is known to have run in the selected range.");
  const rows = threads.map(([name, time]) => {
    const share = withBar(make("td", { className: "number" }, percent(time, end - start)), time / (end - start));
    const cells = [make("td", { className: "number" }, duration(time)), share, make("td", { className: "wide" }, name)];
    return make("tr", {}, ...cells);
  });
  const headings = ["Running", "Of a CPU"].map((text) => make("th", { className: "number" }, text));
  const head = make("thead", {}, make("tr", {}, ...headings, make("th", {}, "Thread")));
  const summary = `In the selected ${duration(end - start)}, threads ran for ${duration(total)}.`;
  fill(
    byId("details"),
    make("p", { className: "note" }, summary),
    make("table", {}, head, make("tbody", {}, ...rows)),
    omitted > 0 && make("p", { className: "note" }, `${count(omitted)} threads that ran less are left out.`),
  );
}

/** @param {Details} details @param {Timeline} timeline @returns {void} */
export function showDetails({ title, start, end, facts: known, arguments: given, stack, links }, timeline) {
  const length = end > start && `${duration(end - start)} (${count(end - start)} ns)`;
  const actions = [
    link("Zoom to it", () => timeline.zoomTo(start, end)),
    end > start && link("Select its range", () => go({ range: [start, end] })),
  ];
  const frames = stack.map((name) =>
    make(
      "li",
      {},
      link(name, () => go({ function: name, tab: "source" })),
    ),
  );
  const columns = [
    column("Details", facts([["Start", moment(start, 1)], ["Duration", length], ...known])),
    column("Related", facts(links.map(([relation, name, item]) => [relation, link(name, () => go({ item }))]))),
    column("Arguments", facts(given.map(([key, value]) => [key, value || '""']))),
    column("Stack", make("ol", {}, ...frames)),
  ];
  const [top, rest] = [
    make("div", { className: "actions" }, make("h3", {}, title), ...actions),
    make("div", { className: "columns" }, ...columns),
  ];
  fill(byId("details"), make("div", {}, top, rest));
}
