// The SQL panel.

import { ask } from "./api.js";
import { byId, fill, inputById, link, make, message, quiet } from "./dom.js";
import { state, update, watch } from "./state.js";
import { makePickable } from "./table.js";
import { count } from "./units.js";

/** @import {Overview, Questions} from "./api.js" */
/** @import {Timeline} from "./timeline.js" */

const NUMBER_KINDS = ["integer", "float", "decimal"];

/** @param {Questions["sql"][1]} result @param {Timeline | null} timeline @returns {HTMLElement[]} */
function resultTable({ columns, rows, truncated }, timeline) {
  const classes = columns.map(({ kind }) => (NUMBER_KINDS.includes(kind) ? "number" : ""));
  const body = rows.map(({ cells, link }) => {
    const row = make(
      "tr",
      {},
      ...cells.map((cell, at) => make("td", { className: classes[at], title: cell ?? "" }, cell ?? quiet("null"))),
    );
    if (link && timeline) {
      makePickable(row, () => {
        update(
          link.item
            ? { item: link.item }
            : { item: null, range: link.end > link.start ? [link.start, link.end] : null },
        );
        timeline.zoomTo(link.start, link.end);
      });
    }
    return row;
  });
  const headings = columns.map(({ name }, at) => make("th", { className: classes[at] }, name));
  const size = `${truncated ? "The first " : ""}${count(rows.length)} row${rows.length === 1 ? "" : "s"}.`;
  const hint = !timeline
    ? ""
    : rows.some((row) => row.link)
      ? "Click a row to see it on the timeline."
      : "Rows with a ts column link to the timeline.";
  return [
    make("p", { className: "note" }, `${size} ${hint}`),
    make("table", {}, make("thead", {}, make("tr", {}, ...headings)), make("tbody", {}, ...body)),
  ];
}

/** @param {Overview} overview @returns {string} */
function example({ events, traced }) {
  if (events.some(({ name }) => name === "slices"))
    return "select id, ts, dur, name from slice order by dur desc limit 50";
  if (traced)
    return "select ts, dur, cpu, utid, name from sched join thread using (utid) where tid != 0 order by dur desc limit 50";
  if (events.length > 0)
    return "select event, function, sum(weight) as self from sample group by 1, 2 order by 3 desc limit 50";
  return "select * from track limit 50";
}

/** @param {Overview} overview @param {Timeline | null} timeline @returns {void} */
export function startSql(overview, timeline) {
  const [editor, result] = [inputById("sql-text"), byId("sql-result")];
  let [turns, lastRun, isOpened] = [0, "", false];

  /** A new query stops the one before it. @param {string} text @returns {Promise<void>} */
  async function run(text) {
    const turn = ++turns;
    editor.value = lastRun = text;
    update({ sql: text });
    byId("sql-stop").hidden = false;
    const answer = await ask("sql", { text });
    if (turn !== turns) return;
    byId("sql-stop").hidden = true;
    fill(result, ...(answer instanceof Error ? [make("pre", {}, answer.message)] : resultTable(answer, timeline)));
  }

  /** @returns {Promise<void>} */
  async function open() {
    const tables = await ask("tables", {});
    if (tables instanceof Error) {
      byId("sql-editor").hidden = true;
      fill(byId("sql-tables"));
      return fill(result, message(tables.message));
    }
    const entries = tables.flatMap(({ name, about, columns }) => [
      Object.assign(
        link(name, () => run(`select * from "${name.replaceAll('"', '""')}" limit 100`)),
        { title: about },
      ),
      make("p", { className: "quiet" }, columns.join(", ")),
    ]);
    fill(byId("sql-tables"), make("h2", {}, "Tables"), ...entries);
    editor.value = example(overview);
    fill(result, message("Press Ctrl+Enter to run the query, or click a table to see its first rows."));
    watch(["sql"], () => state.sql && state.sql !== lastRun && run(state.sql));
  }

  watch(["tab"], () => {
    if (byId("sql").hidden || isOpened) return;
    isOpened = true;
    open();
  });
  byId("sql-run").onclick = () => run(editor.value);
  byId("sql-stop").onclick = () => ask("sql", { text: "" });
  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run(editor.value);
  };
}
