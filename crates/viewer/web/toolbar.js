// The pickers that decide which samples are shown.

import { feed, isExported } from "./api.js";
import { byId, fill, inputById, make } from "./dom.js";
import { go, state, update, watch } from "./state.js";
import { duration, moment, percent } from "./units.js";

/** @import {Overview, Task} from "./api.js" */

/** A longer list is slow to open, and the timeline's rows can pick any thread. */
const MOST_CHOICES = 500;

/** @param {Overview} overview @returns {string} */
export const unitOf = (overview) => overview.events[state.event]?.unit ?? "count";

/** Slices have no lines, and a comparison's sides have different ones. @param {Overview} overview @returns {boolean} */
export const hasSource = ({ compared, events }) => !compared && events.some(({ name }) => name !== "slices");

/** @returns {string} */
export function emptyScope() {
  if (state.range) return "Nothing was recorded for this choice in the selected range. Press Esc to clear the range.";
  if (state.thread !== null || state.process !== null) return "This thread or process has nothing for this event.";
  return "This event has no samples.";
}

/** @param {string} id @param {[string, string][]} options Values and their labels. @param {string} value
 * @returns {void} */
export function offer(id, options, value) {
  fill(byId(id), ...options.map(([value, label]) => make("option", { value }, label)));
  inputById(id).value = value;
}

/** @param {"process" | "thread"} key @param {string} all @param {Task[]} tasks @param {number} whole
 * @returns {void} */
function offerTasks(key, all, tasks, whole) {
  const offered = tasks.filter((task, index) => index < MOST_CHOICES || task.id === state[key]);
  /** @type {[string, string][]} */
  const options = offered.map(({ id, name, weight }) => [String(id), `${name} (${percent(weight, whole)})`]);
  if (state[key] !== null && !tasks.some(({ id }) => id === state[key])) {
    options.push([String(state[key]), `The chosen ${key} (0%)`]);
  }
  offer(key, [["", all], ...options], String(state[key] ?? ""));
  byId(key).hidden = tasks.length < 2 && state[key] === null;
}

/** @returns {void} */
export function startTaskPickers() {
  let tasks = { whole: 0, processes: /** @type {Task[]} */ ([]), threads: /** @type {Task[]} */ ([]) };
  const show = () => {
    const threads = tasks.threads.filter((thread) => state.process === null || thread.process === state.process);
    offerTasks("process", "All processes", tasks.processes, tasks.whole);
    offerTasks("thread", "All threads", threads, tasks.whole);
  };
  const request = feed(
    "tasks",
    (answer) => {
      tasks = answer;
      show();
    },
    show,
  );
  watch(["event", "tab"], () => {
    if (!byId("toolbar").hidden) request({ scope: { event: state.event, process: null, thread: null, range: null } });
  });
  watch(["process", "thread"], show);
  /** @param {string} id @returns {number | null} */
  const chosen = (id) => (inputById(id).value === "" ? null : Number(inputById(id).value));
  byId("process").onchange = () => go({ process: chosen("process"), thread: null });
  byId("thread").onchange = () => go({ thread: chosen("thread") });
}

/** @param {Overview} overview @returns {void} */
export function startToolbar(overview) {
  const [event, search, inverted, range] = [
    inputById("event"),
    inputById("search"),
    inputById("inverted"),
    byId("range"),
  ];
  event.onchange = () => go({ event: Number(event.value), process: null, thread: null, focus: [], function: "" });
  search.oninput = () => update({ search: search.value });
  inverted.onchange = () => go({ inverted: inverted.checked, focus: [] });
  range.onclick = () => go({ range: null });
  watch(["event"], () =>
    offer(
      "event",
      overview.events.map(({ name }, index) => [String(index), name]),
      String(state.event),
    ),
  );
  event.hidden = overview.events.length === 0;
  watch(["search", "inverted", "tab"], () => {
    [search.value, inverted.checked] = [state.search, state.inverted];
    search.hidden = !byId("source").hidden;
    byId("matched").hidden = byId("inverted-label").hidden = byId("flame").hidden;
    byId("color").hidden = byId("flame").hidden || overview.compared;
  });
  watch(["range", "event"], () => {
    range.hidden = isExported || !state.range || !overview.events[state.event]?.timed;
    const [start, end] = state.range ?? [0, 0];
    range.textContent = `${duration(end - start)} from ${moment(start, (end - start) / 100)} ✕`;
  });
}
