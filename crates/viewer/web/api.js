// Asks proftrace, or in an exported page looks the answer up. `src/api.rs` is the other side.

/**
 * @typedef {{event: number, process: number | null, thread: number | null, range: [number, number] | null}} Scope
 * @typedef {"gap" | "run" | "path" | "state" | "wall" | "sample" | "slice" | "counter" | "event" | "log"} Source
 * @typedef {[Source, number]} Item
 * @typedef {{name: string, unit: string, timed: boolean}} EventChoice
 * @typedef {{title: string, events: EventChoice[], duration: number | null, traced: boolean, compared: boolean}} Overview
 * @typedef {{kind: string, count: number, message: string, severity: string}} Problem
 * @typedef {{format: string, metadata: Record<string, string>, processes: number, threads: number, samples: number,
 *   slices: number, stacks: Record<string, number>, trace_events: Record<string, number>, problems: Problem[]}} About
 * @typedef {{id: number, process: number, name: string, weight: number}} Task
 * @typedef {[number, number, number, boolean]} Figures
 *   Total, own, samples and inlined; or in a comparison before, after, noise and significant.
 * @typedef {[depth: number, left: number, width: number, name: number, module: number, activity: number, Figures]} Bar
 * @typedef {{names: string[], bars: Bar[], activities: string[], matched: number, pruned: boolean}} Flame
 * @typedef {{name: string, module: string, own: number, total: number, inlined: boolean}} FunctionRow
 * @typedef {{whole: number, own: number, total: number, modules: string[], callers: [string, number][],
 *   callees: [string, number][]}} Calls
 * @typedef {{own: Figures, total: Figures, callers: [string, Figures][], callees: [string, Figures][]}} ChangedCalls
 * @typedef {{line: number, self: number, total: number, text: string | null}} Line
 * @typedef {{name: string, process: number | null, open: boolean, rows: number[]}} Group
 * @typedef {{name: string, source: Source, lanes: number, hidden: number, thread: number | null, cpu: number | null,
 *   extent: [number, number], unit: string, frames: boolean}} Row
 * @typedef {{groups: Group[], rows: Row[], crowded: [number, number]}} Outline
 * @typedef {{row: number, lane: number, marks: number[], readings: number[]}} LaneMarks
 * @typedef {{labels: string[], lanes: LaneMarks[], summaries: number[][], buckets: [number, number]}} Marks
 * @typedef {{row: number, lane: number, time: number}} Place
 * @typedef {{title: string, start: number, end: number, place: Place | null, facts: [string, string][],
 *   arguments: [string, string][], stack: string[], links: [string, string, Item][], arrows: [Place, Place][]}} Details
 * @typedef {{before: number, after: number, noise: number, significant: boolean}} Change
 * @typedef {Change & {name: string, state?: string, self?: Change}} ChangeRow
 * @typedef {{unit: string, total: Change | null, functions: ChangeRow[], waits: ChangeRow[], slices: ChangeRow[],
 *   thread_states: ChangeRow[], notes: string[]}} Difference
 * @typedef {{cells: (string | null)[], link: {start: number, end: number, item: Item | null} | null}} ResultRow
 * @typedef {{start: number, end: number, pixels: number, rows: number[][], groups: (number | null)[]}} MarksQuestion
 */

/**
 * Each question's parameters, and its answer.
 * @typedef {{
 *   overview: [object, Overview],
 *   about: [object, About],
 *   tasks: [{scope: Scope}, {whole: number, processes: Task[], threads: Task[]}],
 *   flame: [{scope: Scope, inverted: boolean, focus: string[], search: string, pixels: number}, Flame],
 *   functions: [{scope: Scope, search: string, limit: number}, {total: number, rows: FunctionRow[], omitted: number}],
 *   calls: [{scope: Scope, function: string}, Calls | ChangedCalls],
 *   source: [{scope: Scope, function: string}, {files: {path: string, lines: Line[]}[], notes: string[]}],
 *   outline: [object, Outline],
 *   running: [{range: [number, number]}, {threads: [string, number][], total: number, omitted: number}],
 *   marks: [MarksQuestion, Marks],
 *   details: [{item: Item}, Details],
 *   find: [{text: string, from: Item | null, backwards: boolean}, {count: number, position: number, item: Item | null}],
 *   difference: [{scope: Scope}, Difference],
 *   tables: [object, {name: string, about: string, columns: string[]}[]],
 *   sql: [{text: string}, {columns: {name: string, kind: string}[], rows: ResultRow[], truncated: boolean}],
 * }} Questions
 */

const STOPPED = "The viewer has stopped. Run proftrace view again, and open the new address.";
const NOT_STORED = "This file holds that only for the costliest functions. Open the recording with proftrace view.";

/** A stored flame graph or table serves for any zoom and search, so those are no part of its key.
 * @param {{ask: string, scope?: Scope, inverted?: boolean, function?: string}} question @returns {string} */
const keyOf = ({ ask, scope, inverted, function: name }) =>
  JSON.stringify([ask, scope?.event, scope?.process, scope?.thread, inverted, name]);

/** @type {[{ask: string}, unknown][] | null} */
const storedList = JSON.parse(document.getElementById("stored")?.textContent ?? "null");
const stored = storedList && new Map(storedList.map(([question, answer]) => [keyOf(question), answer]));

export const isExported = stored !== null;
let pending = 0;
/** Showing that the page waits costs a frame, so a quick answer comes without it. */
const QUICK_MS = 250;
let slowness = 0;

/** @type {(() => void)[]} */
const waitingForCalm = [];

/** Waits until every question has its answer, and those have been painted. @returns {Promise<void>} */
export async function calm() {
  if (pending > 0) await new Promise((resolve) => waitingForCalm.push(() => resolve(null)));
  countPending(1);
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  // The page stays busy until the caller has asked its question.
  setTimeout(() => countPending(-1));
}

/** @param {number} change @returns {void} */
function countPending(change) {
  pending += change;
  document.body.ariaBusy = String(pending > 0);
  if (pending > 0) {
    slowness ||= setTimeout(() => document.body.classList.add("waiting"), QUICK_MS);
    return;
  }
  clearTimeout(slowness);
  slowness = 0;
  document.body.classList.remove("waiting");
  for (const resolve of waitingForCalm.splice(0)) resolve();
}

/** @param {{ask: string}} question @returns {Promise<unknown>} */
async function send(question) {
  if (stored) return stored.get(keyOf(question)) ?? { error: NOT_STORED };
  const response = await fetch("ask", { method: "POST", body: JSON.stringify(question) }).catch(() => null);
  if (response?.ok) return response.json();
  Object.assign(document.getElementById("failure") ?? {}, { hidden: false, textContent: STOPPED });
  return { error: STOPPED };
}

/** @template {keyof Questions} Name
 * @param {Name} name @param {Questions[Name][0]} parameters @returns {Promise<Questions[Name][1] | Error>} */
export async function ask(name, parameters) {
  countPending(1);
  const answer = /** @type {Questions[Name][1] & {error?: string}} */ (await send({ ask: name, ...parameters }));
  countPending(-1);
  return answer.error === undefined ? answer : new Error(answer.error);
}

/** Returns a function that asks one question at a time, and of those that come meanwhile only the last. So a drag
 * never builds up a queue.
 * @template {keyof Questions} Name
 * @param {Name} name
 * @param {(answer: Questions[Name][1], asked: Questions[Name][0]) => void} show
 * @param {(message: string) => void} fail
 * @returns {(parameters: Questions[Name][0] | null) => void} `null` asks nothing, and forgets what was asked. */
export function feed(name, show, fail) {
  let [wanted, shown, isAsking] = ["", "", false];
  return async (parameters) => {
    wanted = JSON.stringify(parameters);
    if (isAsking) return;
    isAsking = true;
    while (shown !== wanted) {
      shown = wanted;
      const asked = JSON.parse(shown);
      if (asked === null) continue;
      const answer = await ask(name, asked);
      if (answer instanceof Error) fail(answer.message);
      else show(answer, asked);
    }
    isAsking = false;
  };
}
