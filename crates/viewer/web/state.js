// What the page shows. It lives in the URL, so that a reload, a link and the Back button all keep it.

/** @import {Item, Scope} from "./api.js" */

const DEFAULTS = {
  tab: "",
  theme: "",
  event: 0,
  process: /** @type {number | null} */ (null),
  thread: /** @type {number | null} */ (null),
  /** The selected stretch of time, in nanoseconds from the start. */
  range: /** @type {[number, number] | null} */ (null),
  inverted: false,
  color: "",
  search: "",
  /** The names that lead to the frame which fills the flame graph. */
  focus: /** @type {string[]} */ ([]),
  function: "",
  /** A column's heading, after a minus if the order is reversed. */
  sort: "",
  /** The stretch of time that the timeline shows. */
  view: /** @type {[number, number] | null} */ (null),
  item: /** @type {Item | null} */ (null),
  /** Groups that are not as they were at first, and rows that show all their lanes. */
  toggled: /** @type {number[]} */ ([]),
  deep: /** @type {number[]} */ ([]),
  filter: "",
  find: "",
  sql: "",
};

/** @typedef {typeof DEFAULTS} State */
/** @typedef {keyof State} Key */

/** Browsers refuse a page that rewrites its address many times a second, and the work would hold up the picture. */
const SAVE_DELAY_MS = 150;
const KEYS = /** @type {Key[]} */ (Object.keys(DEFAULTS));
/** @type {Key[]} */
export const SCOPE_KEYS = ["event", "process", "thread", "range"];
/** The first part of each value that is `null` by default and otherwise a pair. @type {Partial<Record<Key, string>>} */
const PAIRS = { range: "number", view: "number", item: "string" };

/** @param {Key} key @param {unknown} value @returns {boolean} */
function fits(key, value) {
  if (key in PAIRS) return Array.isArray(value) && typeof value[0] === PAIRS[key] && Number.isInteger(value[1]);
  if (Array.isArray(DEFAULTS[key])) return Array.isArray(value);
  return typeof value === typeof (DEFAULTS[key] ?? 0);
}

/** @param {Key} key @param {string} text @returns {unknown} */
function parse(key, text) {
  try {
    const value = typeof DEFAULTS[key] === "string" ? text : JSON.parse(text);
    return fits(key, value) ? value : DEFAULTS[key];
  } catch {
    return DEFAULTS[key];
  }
}

/** @returns {State} */
function load() {
  const given = new URLSearchParams(location.hash.slice(1));
  return /** @type {State} */ (Object.fromEntries(KEYS.map((key) => [key, parse(key, given.get(key) ?? "")])));
}

/** @param {unknown} a @param {unknown} b @returns {boolean} */
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** @returns {string} */
function address() {
  const changed = KEYS.filter((key) => !same(state[key], DEFAULTS[key]));
  /** @param {unknown} value @returns {string} */
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return `#${new URLSearchParams(changed.map((key) => [key, text(state[key])]))}`;
}

/** @type {Readonly<State>} */
export const state = load();
/** @type {{keys: Key[], react: () => void}[]} */
const watchers = [];
let saving = 0;
/** The timers of the steps that are not in the history yet. @type {number[]} */
const steps = [];

/** Calls `react` now, and whenever one of the keys changes.
 * @param {Key[]} keys @param {() => void} react @returns {void} */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

/** Changes the view without adding a step to the browser's history.
 * @param {Partial<State>} changes @returns {void} */
export function update(changes) {
  const changed = KEYS.filter((key) => key in changes && !same(state[key], changes[key]));
  Object.assign(state, changes);
  clearTimeout(saving);
  saving = setTimeout(() => history.replaceState(null, "", address()), SAVE_DELAY_MS);
  for (const { keys, react } of watchers) if (keys.some((key) => changed.includes(key))) react();
}

/** Changes the view as a step that Back undoes.
 * @param {Partial<State>} changes @returns {void} */
export function go(changes) {
  const before = address();
  update(changes);
  const after = address();
  if (after === before) return;
  clearTimeout(saving);
  const addStep = () => {
    steps.shift();
    if (before !== (location.hash || "#")) history.replaceState(null, "", before);
    history.pushState(null, "", after);
  };
  steps.push(setTimeout(addStep, SAVE_DELAY_MS));
}

/** @returns {Scope} */
export function scope() {
  const { event, process, thread, range } = state;
  return { event, process: thread === null ? process : null, thread, range };
}

window.addEventListener("popstate", () => {
  for (const step of steps.splice(0)) clearTimeout(step);
  update(load());
});
