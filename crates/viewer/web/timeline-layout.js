// Where the timeline's groups and rows lie, and the names beside them.

import { byId, fill, link, make, matches, quiet } from "./dom.js";
import { go, state, update } from "./state.js";
import { count } from "./units.js";

/** @import {Group, Outline, Row, Source} from "./api.js" */

/**
 * A group's heading, or one row. `index` is its position among the outline's groups or rows.
 * @typedef {{top: number, height: number, index: number, group: Group, open: boolean, row: Row | null, lanes: number}} Band
 */

export const LANE = 17;
const GROUP_HEIGHT = 24;
/** A row shows this many lanes until it is asked for all. */
const USUAL_LANES = 10;
/** @type {Partial<Record<Source, number>>} */
const HEIGHTS = { counter: 34, sample: 26, run: 22, path: 22, wall: 22 };

/** @param {number[]} list @param {number} member @returns {number[]} */
export const toggle = (list, member) =>
  list.includes(member) ? list.filter((it) => it !== member) : [...list, member];

/** @param {Outline} outline @returns {Band[]} */
export function layOut({ groups, rows }) {
  /** @type {Band[]} */
  const bands = [];
  let top = 0;
  /** @param {Omit<Band, "top">} band @returns {void} */
  const add = (band) => {
    bands.push({ ...band, top });
    top += band.height;
  };
  groups.forEach((group, index) => {
    const isNamed = matches(group.name, state.filter);
    const members = group.rows.filter((row) => isNamed || matches(rows[row]?.name ?? "", state.filter));
    const open = state.filter !== "" || group.open !== state.toggled.includes(index);
    if (members.length > 0) add({ height: GROUP_HEIGHT, index, group, open, row: null, lanes: 0 });
    for (const index of open ? members : []) {
      const row = /** @type {Row} */ (rows[index]);
      const lanes = state.deep.includes(index) ? row.lanes : Math.min(row.lanes, USUAL_LANES);
      add({ height: HEIGHTS[row.source] ?? lanes * LANE + 3, index, group, open, row, lanes });
    }
  });
  return bands;
}

/** The top and the height of what a lane draws. @param {Band} band @param {number} lane @returns {[number, number]} */
export function laneBox({ top, height, row }, lane) {
  return row?.source === "slice" ? [top + 1 + lane * LANE, LANE - 1] : [top + 2, height - 5];
}

/** @param {Band} band @returns {HTMLElement} */
function heading({ group, index, open }) {
  const onclick = () => update({ toggled: toggle(state.toggled, index) });
  const properties = { className: "group", role: "button", ariaExpanded: String(open), title: group.name, onclick };
  return make("div", properties, make("span", { className: "name" }, group.name), quiet(count(group.rows.length)));
}

/** @param {Band} band @param {Row} row @param {Band | undefined} above @param {boolean} hasStacks @returns {HTMLElement} */
function rowLabel({ index, lanes }, row, above, hasStacks) {
  const isRepeated = above?.row?.name === row.name;
  const name = make(
    "span",
    { className: isRepeated ? "name quiet" : "name" },
    isRepeated ? `${row.source}s` : row.name,
  );
  const label = make("div", { title: row.name }, name);
  if (row.lanes > USUAL_LANES) {
    const text = lanes < row.lanes ? `${row.lanes - lanes} deeper` : "fewer";
    label.append(link(text, () => update({ deep: toggle(state.deep, index) })));
  }
  if (row.hidden > 0) label.append(make("span", { className: "warning" }, `${count(row.hidden)} too deep`));
  if (row.thread !== null && hasStacks) {
    label.role = "button";
    label.classList.toggle("picked", row.thread === state.thread);
    label.onclick = ({ target }) => {
      if (target instanceof HTMLButtonElement) return;
      const tab = state.tab === "functions" || state.tab === "source" ? state.tab : "flame";
      go({ thread: row.thread === state.thread ? null : row.thread, process: null, tab });
    };
  }
  return label;
}

/** @param {Band[]} bands @param {number} scroll @param {boolean} hasStacks @returns {void} */
export function showLabels(bands, scroll, hasStacks) {
  const labels = bands.map((band, position) => {
    const above = band.top - scroll >= LANE ? bands[position - 1] : undefined;
    const label = band.row ? rowLabel(band, band.row, above, hasStacks) : heading(band);
    // The name of a tall row stays in sight while any of the row does.
    const hidden = Math.max(0, Math.min(scroll - band.top, band.height - GROUP_HEIGHT));
    Object.assign(label.style, { top: `${band.top + hidden - scroll}px`, height: `${band.height - hidden}px` });
    label.style.lineHeight = `${Math.min(band.height, GROUP_HEIGHT) - 1}px`;
    return label;
  });
  fill(byId("labels"), ...labels);
}
