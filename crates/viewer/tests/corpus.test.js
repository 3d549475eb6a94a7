// Needs the public traces, in the folder that PROFTRACE_SHARED names.

import assert from "node:assert/strict";
import { join, resolve } from "node:path";
import { browserTest } from "./browser.js";

assert(process.env.PROFTRACE_SHARED, "set PROFTRACE_SHARED to the folder that holds corpus/");
const corpus = (path) => join(resolve(process.env.PROFTRACE_SHARED), "corpus", path);

/** Finds a slice, zooms to it, and expects to meet it under the pointer. */
async function findAndZoom(session, page, name) {
  await page.fill("#find", name);
  await page.keyboard.press("Enter");
  assert.match(await session.text("#found"), /^1 of /);
  const title = await session.text("#details h3");
  assert.ok(title.includes(name));
  await page.getByRole("button", { name: "Zoom to it" }).click();
  await session.saved("view");
  await session.settled();
  const { x, y, width, height } = await page.locator("#marks").boundingBox();
  const met = [];
  for (let down = 4; down < height && !met.includes(title); down += 12) {
    await page.mouse.move(x + width / 2, y + down);
    met.push(await page.evaluate(() => document.querySelector("#tooltip h3")?.textContent));
  }
  assert.ok(met.includes(title), `${title} is not among ${met}`);

  await page.getByRole("button", { name: "Select its range" }).click();
  await session.tab("Functions");
  await page.fill("#search", title);
  assert.equal((await session.rows("#functions"))[0][4], title);
}

browserTest("an Android trace", async (session, page) => {
  await session.view(corpus("perfetto/android12-startup-compact-sched.pftrace"));
  assert.match(await session.text("#labels"), /CPU 0 CPU 1 CPU 2/);
  await findAndZoom(session, page, "DrawFrames");
  await page.fill("#filter", "CPU 1");
  await session.click(session.spot(0.5, "CPU 1"));
  assert.match(await session.text("#details"), /: Running.*CPU 1 Priority/);
});

browserTest("a Chrome trace", async (session, page) => {
  await session.view(corpus("perfetto/chrome-track-events.pftrace"));
  await findAndZoom(session, page, "RunTask");
});

browserTest("an Android profile agrees with the report", async (session) => {
  const file = corpus("perfetto/android-perf-samples.pftrace");
  await session.view(file);
  await session.tab("Functions");
  const shown = (await session.rows("#functions")).slice(0, 10).map((row) => row[4]);
  const report = JSON.parse(session.run("report", file, "--by", "function", "--json"));
  assert.deepEqual(
    shown,
    report.functions.slice(0, 10).map((row) => row.name),
  );
});
