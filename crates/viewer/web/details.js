// The panel that describes the timeline's selected item.

import { byId, facts, fill, link, make, message } from "./dom.js";
import { go } from "./state.js";
import { count, duration, moment } from "./units.js";

/** @import {Details} from "./api.js" */
/** @import {Timeline} from "./timeline.js" */

const HINT =
  "Click anything on the timeline to see its details, or drag across it to select a range. W, A, S and D zoom and move.";

/** @param {string} heading @param {HTMLElement} content @returns {HTMLElement | false} */
const column = (heading, content) => content.children.length > 0 && make("div", {}, make("h2", {}, heading), content);

/** @param {string} text @returns {void} */
export function showNoDetails(text = HINT) {
  fill(byId("details"), message(text));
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
