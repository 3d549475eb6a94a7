// Needs a binary with the `sql` feature.

import assert from "node:assert/strict";
import { browserTest } from "./browser.js";

const SLICES = [
  { ph: "X", pid: 1, tid: 1, name: "long", ts: 1000, dur: 600 },
  { ph: "X", pid: 1, tid: 1, name: "<b>short</b>", ts: 1800, dur: 100 },
  { ph: "X", pid: 1, tid: 1, name: "last", ts: 1990, dur: 10 },
];

browserTest("a query's rows lead to the timeline, and its faults are explained", async (session, page) => {
  await session.view(session.write("trace.json", SLICES));
  await session.tab("SQL");
  await session.settled();
  await page.getByRole("button", { name: "Run" }).click();
  assert.deepEqual(
    (await session.rows("#sql-result")).map((row) => row[3]),
    ["long", "<b>short</b>", "last"],
  );
  await page.getByRole("cell", { name: "short" }).click();
  assert.deepEqual(await session.saved("view"), [775_000, 925_000]);
  await page.reload();
  assert.equal((await session.rows("#sql-result")).length, 3);
  await session.tab("Selection");
  assert.match(await session.text("#details"), /^<b>short<\/b>/);

  await session.tab("SQL");
  const run = async (text) => {
    await page.fill("#sql-text", text);
    await page.keyboard.press("Control+Enter");
  };
  await run("select 9007199254740993 as big, null as nothing");
  assert.deepEqual(await session.rows("#sql-result"), [["9007199254740993", "null"]]);
  await run("select nme from slice");
  assert.match(await session.text("#sql-result"), /nme.*\^\^\^/);
  await run(`select * from '${session.write("other.csv", "secret\n1\n")}'`);
  assert.match(await session.text("#sql-result"), /not found|no table/);
  await run("select count(*) from generate_series(1, 1000000000000000) where value % 7 = 9");
  await page.getByRole("button", { name: "Stop" }).click();
  assert.match(await session.text("#sql-result"), /stopped/);
});
