// Puts the page together from the views that the recording can fill.

import { showAbout } from "./about.js";
import { ask, calm, isExported } from "./api.js";
import { startCalls } from "./calls.js";
import { setTheme } from "./colors.js";
import { startDifference } from "./difference.js";
import { byId, fill, hideTooltip, make } from "./dom.js";
import { startFlame } from "./flame.js";
import { startFunctions } from "./functions.js";
import { startSource } from "./source.js";
import { startSql } from "./sql.js";
import { go, state, update, watch } from "./state.js";
import { listen } from "./timeline-input.js";
import { Timeline } from "./timeline.js";
import { hasSource, startTaskPickers, startToolbar } from "./toolbar.js";

/** @import {Overview} from "./api.js" */
/** @typedef {[id: string, label: string, isOffered: boolean]} Tab */

/** What each key does, by its character or its code. @type {Record<string, () => void>} */
const keys = {};

/** @template Answer @param {Answer | Error} answer @returns {Answer} */
function needed(answer) {
  if (answer instanceof Error) throw answer;
  return answer;
}

/** @returns {void} */
function startHeader() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (state.theme === "" ? system.matches : state.theme === "dark");
  watch(["theme"], () => {
    setTheme(isDark());
    byId("theme").textContent = isDark() ? "Light" : "Dark";
  });
  byId("theme").onclick = keys.t = () => update({ theme: isDark() ? "light" : "dark" });
  /** @param {string} id @returns {() => void} */
  const opener = (id) => {
    const dialog = /** @type {HTMLDialogElement} */ (byId(id));
    dialog.setAttribute("closedby", "any");
    return () => dialog.showModal();
  };
  byId("help").onclick = keys["?"] = opener("help-dialog");
  byId("trust").onclick = opener("about-dialog");
}

/** Other views look at which pane is hidden, so this starts before them.
 * @param {Tab[]} all @param {string} usual @param {Overview} overview @returns {void} */
function startTabs(all, usual, { events }) {
  const tabs = all.filter(([, , isOffered]) => isOffered);
  const buttons = tabs.map(([tab, label], index) => {
    const onclick = (keys[index + 1] = () => go({ tab }));
    return make("button", { role: "tab", name: tab, onclick }, label);
  });
  fill(byId("tabs"), ...buttons);
  watch(["tab"], () => {
    const shown = [state.tab, usual].find((wanted) => tabs.some(([tab]) => tab === wanted)) ?? tabs[0]?.[0] ?? "";
    for (const button of buttons) {
      button.ariaSelected = String(button.name === shown);
      byId(button.name).hidden = button.name !== shown;
    }
    byId("toolbar").hidden = shown === "details" || shown === "sql";
    byId("calls").hidden = !["flame", "functions", "source"].includes(shown) || events.length === 0;
    byId("sql-tables").hidden = shown !== "sql";
    hideTooltip();
  });
}

/** @returns {void} */
function startSplitter() {
  const [splitter, timeline] = [byId("splitter"), byId("timeline")];
  splitter.hidden = timeline.hidden = false;
  splitter.onpointerdown = ({ pointerId }) => splitter.setPointerCapture(pointerId);
  splitter.onpointermove = ({ pointerId, clientY }) => {
    if (splitter.hasPointerCapture(pointerId)) timeline.style.height = `${clientY - timeline.offsetTop}px`;
  };
}

/** @returns {void} */
function startKeys() {
  keys["/"] = () => [byId("search"), byId("find")].find((field) => field.checkVisibility())?.focus();
  keys.i = () => go({ inverted: !state.inverted, focus: [] });
  keys.Escape = () =>
    go(state.focus.length > 0 && !byId("flame").hidden ? { focus: [] } : { range: null, item: null, function: "" });
  window.addEventListener("keydown", (event) => {
    const { target, key, code } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (target instanceof HTMLElement && target.matches("input[type=search], textarea")) {
      if (key === "Escape") target.blur();
      return;
    }
    const action = keys[code] ?? keys[key] ?? keys[key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** @param {Overview} overview @returns {Promise<void>} */
async function showComparison(overview) {
  const difference = needed(await ask("difference", { scope: { event: 0, process: null, thread: null, range: null } }));
  const hasStacks = overview.events.length > 0;
  /** @type {Tab[]} */
  const tabs = [
    ["flame", "Flame graph", hasStacks],
    ["functions", "Functions", overview.events.some(({ name }) => name !== "slices")],
    ["slices", "Slices", difference.slices.length > 0],
    ["states", "Thread states", difference.thread_states.length > 0],
  ];
  startTabs(tabs, "flame", overview);
  for (const start of [startFlame, startToolbar, startDifference, startTaskPickers, startCalls]) start(overview);
}

/** @param {Overview} overview @returns {Promise<void>} */
async function showRecording(overview) {
  const [hasStacks, hasTimeline] = [overview.events.length > 0, overview.duration !== null && !isExported];
  const isSampled = hasStacks && overview.events[0]?.name !== "slices";
  /** @type {Tab[]} */
  const tabs = [
    ["flame", "Flame graph", hasStacks || !hasTimeline],
    ["functions", "Functions", hasStacks],
    ["source", "Source", hasSource(overview)],
    ["details", "Selection", hasTimeline],
    ["sql", "SQL", !isExported],
  ];
  const outline = hasTimeline ? needed(await ask("outline", {})) : null;
  startTabs(tabs, isSampled ? "flame" : "details", overview);
  if (outline) startSplitter();
  const timeline = outline && new Timeline(overview, outline, !isSampled);
  if (timeline) Object.assign(keys, listen(timeline));
  for (const start of [startFlame, startToolbar, startFunctions, startSource]) start(overview);
  startSql(overview, timeline);
  // The rest takes passes over the samples, which would hold up the first picture.
  await calm();
  startTaskPickers();
  startCalls(overview);
  showAbout(overview, needed(await ask("about", {})));
}

try {
  startHeader();
  startKeys();
  const overview = needed(await ask("overview", {}));
  byId("title").textContent = overview.title;
  document.title = `${overview.title} · proftrace`;
  await (overview.compared ? showComparison(overview) : showRecording(overview));
} catch (error) {
  Object.assign(byId("failure"), {
    hidden: false,
    textContent: error instanceof Error ? error.message : String(error),
  });
}
