import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { browserTest } from "./browser.js";

const MARKUP = "<img src=x onerror=alert(1)>";

const line = (tid, cpu, millis, event) => {
  const task = { 0: "<idle>", 10: "ui", 11: "worker" }[tid];
  return `${task}-${tid} (${tid ? "     10" : "-------"}) [00${cpu}] d..2 ${(50 + millis / 1000).toFixed(6)}: ${event}\n`;
};
const names = { 0: "swapper", 10: "ui", 11: "worker" };
const switchTo = (from, to, cpu, millis) => {
  const previous = `prev_comm=${names[from]} prev_pid=${from} prev_prio=120 prev_state=${from ? "S" : "R"}`;
  return line(from, cpu, millis, `sched_switch: ${previous} ==> next_comm=${names[to]} next_pid=${to} next_prio=120`);
};

/** A tenth of a second in which `ui` draws and wakes `worker`, and CPU 1 then loses events. */
const KERNEL_TRACE = [
  "# tracer: nop\n",
  switchTo(0, 10, 0, 0),
  switchTo(11, 0, 1, 0),
  line(10, 0, 1, "cpu_frequency: state=1800000 cpu_id=0"),
  line(10, 0, 2, "tracing_mark_write: C|10|queue|9007199254740993"),
  line(10, 0, 10, "tracing_mark_write: B|10|draw"),
  line(10, 0, 20, `tracing_mark_write: B|10|${MARKUP}`),
  line(10, 0, 30, "tracing_mark_write: E|10"),
  line(10, 0, 40, "sched_waking: comm=worker pid=11 prio=120 target_cpu=001"),
  switchTo(0, 11, 1, 45),
  line(10, 0, 50, "tracing_mark_write: E|10"),
  switchTo(10, 0, 0, 60),
  switchTo(11, 0, 1, 80),
  "CPU:1 [LOST 12 EVENTS]\n",
  switchTo(0, 11, 1, 95),
  switchTo(11, 0, 1, 100),
].join("");

browserTest("a kernel trace shows runs, wake-ups, slices, counters and losses", async (session, page) => {
  await session.view(session.write("trace.txt", KERNEL_TRACE));
  await session.click(session.spot(0.6, "CPU 1"));
  assert.match(await session.text("#details"), /worker 11: Running.*Duration 35\.0 ms.*Woken by ui 10/);
  await page.locator("#details").getByRole("button", { name: "ui 10" }).click();
  assert.match(await session.text("#details"), /ui 10: Running.*Duration 60\.0 ms.*Woke worker 11/);
  await session.click(session.spot(0.42, "worker 11"));
  assert.match(await session.text("#details"), /worker 11: Runnable.*Duration 5\.00 ms/);

  await session.click(session.spot(0.25, "ui 10", { nth: 1, lane: 1 }));
  assert.ok((await session.text("#details")).startsWith(MARKUP));
  assert.match(await session.text("#details"), /Duration 10\.0 ms.*Inside draw/);
  await session.click(session.spot(0.5, "queue"));
  assert.match(await session.text("#details"), /Value 9007199254740993/);
  await session.click(session.spot(0.9, "Lost on CPU 1"));
  assert.match(await session.text("#details"), /Lost data.*Start 80\.0+ ms.*Records lost 12/);

  await page.locator("#labels").getByTitle("CPU frequency and idle").click();
  assert.match(await session.tooltipAt(session.spot(0.5, "CPU 0 frequency")), /1\.80 GHz/);
  await page.locator("#trust").click();
  assert.match(await session.text("#about"), /lost events \(12\)/);
});

browserTest("a range tells which threads ran in it", async (session, page) => {
  await session.view(session.write("trace.txt", KERNEL_TRACE));
  await page.goto(`${session.allowed}#range=[50000000,70000000]`);
  assert.deepEqual(await session.rows("#details"), [
    ["20.0 ms", "100.0%", "worker 11"],
    ["10.0 ms", "50.0%", "ui 10"],
  ]);
});

browserTest("keys, the wheel and dragging move the view", async (session, page) => {
  await session.view(session.write("trace.txt", KERNEL_TRACE));
  const middle = await session.spot(0.5, "CPU 0");
  await page.mouse.move(...middle);
  await page.keyboard.press("w");
  let [start, end] = await session.saved("view");
  assert.ok(Math.abs((start + end) / 2 - 50e6) < 1e6);

  const changed = async (act, check) => {
    await act();
    [start, end] = await session.saved("view", (view) => view !== null && check(view[0], view[1] - view[0]));
  };
  const wheel = async () => {
    await page.keyboard.down("Control");
    await page.mouse.wheel(0, -400);
    await page.keyboard.up("Control");
  };
  const shiftDrag = async () => {
    await page.keyboard.down("Shift");
    await session.drag(middle, [middle[0] + 100, middle[1]]);
    await page.keyboard.up("Shift");
  };
  await changed(wheel, (_, length) => length < (end - start) / 2);
  for (const [act, direction] of [
    [() => page.keyboard.press("d"), 1],
    [() => page.keyboard.press("a"), -1],
    [shiftDrag, -1],
  ]) {
    await changed(act, (from, length) => Math.sign(from - start) === direction && length === end - start);
  }
  await changed(
    () => page.keyboard.press("s"),
    (_, length) => length > end - start,
  );
  await page.keyboard.press("0");
  await session.saved("view", (view) => view === null);

  await session.click(session.spot(0.4, "ui 10", { nth: 1 }));
  await session.settled();
  await page.keyboard.press("f");
  assert.deepEqual(await session.saved("view"), [0, 60e6]);
  await page.reload();
  assert.match(await session.text("#details"), /^draw/);
  assert.match(await session.tooltipAt(session.spot(0.8, "ui 10", { nth: 1 })), /^draw/);
});

const thread = (tid, name) => ({ ph: "M", name: "thread_name", pid: 1, tid, args: { name } });
const slice = (tid, name, ts, dur, args) => ({ ph: "X", pid: 1, tid, name, cat: "app", ts, dur, args });
const FLOWS = [
  thread(1, "main"),
  thread(2, "pool"),
  slice(1, "post", 0, 400, { url: "a.html" }),
  slice(2, "task", 600, 100),
  slice(2, "task", 800, 200),
  slice(2, "step", 850, 100),
  { ph: "s", pid: 1, tid: 1, name: "hop", cat: "app", id: 1, ts: 100 },
  { ph: "f", bp: "e", pid: 1, tid: 2, name: "hop", cat: "app", id: 1, ts: 650 },
];

browserTest("flows lead from slice to slice, and search walks through matches", async (session, page) => {
  await session.view(session.write("trace.json", FLOWS));
  const [from, to] = [await session.spot(0.4, "main 1"), await session.spot(0.6, "pool 2")];
  const between = [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2];
  const blank = await session.colorAt(between);
  await session.click(session.spot(0.2, "main 1"));
  assert.match(await session.text("#details"), /Flows to task.*url a\.html/);
  assert.notDeepEqual(await session.colorAt(between), blank);

  await page.fill("#find", "TASK");
  for (const [key, position, length] of [
    ["Enter", 1, 100],
    ["Enter", 2, 200],
    ["Enter", 1, 100],
    ["Shift+Enter", 2, 200],
  ]) {
    await page.keyboard.press(key);
    assert.equal(await session.text("#found"), `${position} of 2`);
    assert.match(await session.text("#details"), new RegExp(`Duration ${length} µs`));
  }
  await page.getByRole("button", { name: "Select its range" }).click();
  await session.tab("Functions");
  const totals = (await session.rows("#functions")).map((row) => [row[4], row[2]]);
  assert.deepEqual(totals, [
    ["task", "200 µs"],
    ["step", "100 µs"],
  ]);

  await page.fill("#filter", "nothing");
  assert.match(await session.text("#tracks"), /No row's name holds/);
});

const ENCODER = fileURLToPath(new URL("../../proftrace/tests/perfetto/encode.py", import.meta.url));
const packet = (time, body) => `packet { trusted_packet_sequence_id: 1 timestamp: ${1000 + time} ${body} }\n`;
const stage = (time, duration, queue) =>
  packet(time, `gpu_render_stage_event { duration: ${duration} hw_queue_id: ${queue} stage_id: ${queue} }`);
const frame = (token, time, duration, isJanky) =>
  packet(
    time,
    `[frame] { actual_surface { cookie: ${token} token: ${token} pid: 10 jank_type: ${isJanky ? 64 : 1} } }`,
  ) + packet(time + duration, `[frame] { end { cookie: ${token} } }`);

/** A millisecond: a smooth frame, a janky one, and from the middle on a crowd of frames with one short janky one. */
const GRAPHICS = [
  packet(0, `process_tree { processes { pid: 10 cmdline: "game" } }`),
  packet(
    0,
    `gpu_render_stage_event { specifications { hw_queue { name: "Graphics" } hw_queue { name: "Compute" }
    stage { name: "Binning" } stage { name: "Dispatch" } } }`,
  ),
  stage(0, 300_000, 0),
  stage(600_000, 400_000, 1),
  frame(1, 0, 100_000, false),
  frame(2, 200_000, 200_000, true),
  ...Array.from({ length: 400 }, (_, at) => frame(3 + at, 500_000 + at * 200, at === 200 ? 10 : 190, at === 200)),
].join("");

browserTest("GPU queues have rows, and janky frames are red at any zoom", async (session, page) => {
  execFileSync("python3", [ENCODER, session.write("trace.txt", GRAPHICS), "trace"], { cwd: session.folder });
  await session.view("trace");
  await session.click(session.spot(0.1, "GPU 0 · Graphics"));
  assert.match(await session.text("#details"), /^Binning.*Duration 300 µs.*GPU 0/);
  await session.click(session.spot(0.8, "GPU 0 · Compute"));
  assert.match(await session.text("#details"), /^Dispatch.*Duration 400 µs/);

  const tone = async (point) => {
    const [red, green] = await session.colorAt(point);
    return red - green > 50 ? "red" : green - red > 50 ? "green" : "neither";
  };
  const at = (share) => session.spot(share, "Actual Timeline");
  assert.deepEqual([await tone(at(0.08)), await tone(at(0.35)), await tone(at(0.52))], ["green", "red", "green"]);
  const [[x, y], crowd] = [await at(0.54), []];
  for (let offset = -2; offset <= 2; offset++) crowd.push(await tone([Math.round(x) + offset, y]));
  assert.ok(crowd.includes("red"), String(crowd));
  await session.click(at(0.35));
  assert.match(await session.text("#details"), /Jank App deadline missed/i);
  assert.equal(await page.locator("#labels .group").first().getAttribute("title"), "GPU");
});
