import assert from "node:assert/strict";
import { join } from "node:path";
import { browserTest } from "./browser.js";

const MARKUP = `</script><img src=x onerror=alert(1)>]]>&"'`;
const FOLDED = `main;parse;lex 500\nmain;parse 100\nmain;render;lex 150\nmain;render;paint 200\nmain;${MARKUP} 50\n`;

async function exploreFolded(session, page) {
  assert.match(await session.tooltipAt(session.frame(0.3, 2)), /^parse Total 600 \(60\.0%\) Self 100/);
  assert.ok((await session.tooltipAt(session.frame(0.98, 2))).startsWith(`${MARKUP} Total 50`));

  await session.click(session.frame(0.8, 2));
  assert.match(await session.tooltipAt(session.frame(0.1, 3)), /^paint Total 200/);
  assert.match(
    await session.text("#calls"),
    /render.*Total 350.*Callers main 100\.0% Callees paint 57\.1% lex 42\.9%/i,
  );
  assert.deepEqual(await session.saved("focus"), ["main", "render"]);
  await page.reload();
  assert.match(await session.tooltipAt(session.frame(0.9, 3)), /^lex Total 150/);
  await page.goBack();
  assert.match(await session.tooltipAt(session.frame(0.1, 3)), /^lex Total 500/);

  const plain = await session.colorAt(session.frame(0.4, 3));
  await page.keyboard.press("/");
  await page.keyboard.type("LEX");
  assert.equal(await session.text("#matched"), "Matched: 65.0%");
  assert.notDeepEqual(await session.colorAt(session.frame(0.4, 3)), plain);
  await page.fill("#search", "");

  await page.getByLabel("Invert").check();
  assert.match(await session.tooltipAt(session.frame(0.6, 1)), /^lex Total 650/);
  assert.match(await session.tooltipAt(session.frame(0.6, 2)), /^render Total 150/);

  await session.tab("Functions");
  const names = async () => (await session.rows("#functions")).map((row) => row[4]);
  assert.deepEqual((await session.rows("#functions"))[0], ["650", "65.0%", "650", "65.0%", "lex", ""]);
  await page.getByRole("button", { name: "Total", exact: true }).click();
  assert.deepEqual(await names(), ["main", "lex", "parse", "render", "paint", MARKUP]);
  await page.fill("#search", "pa");
  assert.deepEqual(await names(), ["parse", "paint"]);
  await page.fill("#search", "absent");
  assert.match(await session.text("#functions"), /No function's name holds “absent”/);
  assert.equal(await page.locator("img").count(), 0);
}

browserTest("a profile can be zoomed, searched, inverted and sorted", async (session, page) => {
  await session.view(session.write("app.folded", FOLDED));
  await exploreFolded(session, page);
});

browserTest("the exported page does the same from one file", async (session, page) => {
  session.run("export", session.write("app.folded", FOLDED), "--to", "html", "-o", "app.html");
  await session.open("app.html");
  await exploreFolded(session, page);
});

browserTest("the exported flame graph zooms and searches", async (session, page) => {
  session.run("export", session.write("app.folded", FOLDED), "--to", "svg", "-o", "app.svg");
  await session.open("app.svg");
  const frame = (name) => page.locator(`[data-name="${name}"]`);
  const share = async (name) => parseFloat(await frame(name).getAttribute("width"));
  assert.equal(Math.round(await share("paint")), 20);
  await frame("render").locator("rect").click();
  assert.equal(Math.round(await share("paint")), 57);
  assert.equal(await frame("parse").isVisible(), false);
  await page.keyboard.press("Escape");
  await page.keyboard.press("/");
  await page.keyboard.type("lex");
  assert.equal(await page.locator("#matched").textContent(), "Matched: 65.0%");
  assert.equal(await page.locator(".match").count(), 2);
  assert.equal(await page.locator("img").count(), 0);
});

/** One sample a millisecond: the first 400 in `load` on one thread, the other 600 in `solve` on another. */
const TWO_PHASES = Array.from({ length: 1001 }, (_, at) => {
  const [thread, leaf] = at < 400 ? ["loader 7/8", "load"] : ["solver 7/9", "solve"];
  const time = (100 + at / 1000).toFixed(6);
  return `${thread} [000] ${time}: 1000000 cpu-clock:\n\t1000 ${leaf}+0x1 (/app)\n\t2000 main+0x1 (/app)\n`;
}).join("\n");

browserTest("a range and a thread narrow the stacks", async (session, page) => {
  await session.view(session.write("app.txt", TWO_PHASES));
  await session.tab("Functions");
  const own = async () => Object.fromEntries((await session.rows("#functions")).map((row) => [row[4], row[0]]));
  assert.deepEqual(await own(), { solve: "601 ms", load: "400 ms", main: "0 ns" });

  await session.drag(await session.spot(0.3, "loader 8"), await session.spot(0.6, "loader 8"));
  const [start, end] = (await session.saved("range")).map((nanos) => Math.ceil(nanos / 1e6));
  assert.ok(Math.abs(start - 300) < 3 && Math.abs(end - 600) < 3);
  assert.deepEqual(await own(), { solve: `${end - 400} ms`, load: `${400 - start} ms`, main: "0 ns" });

  await page.locator("#labels").getByTitle("loader 8").click();
  assert.deepEqual(await own(), { load: `${400 - start} ms`, main: "0 ns" });
  await session.drag(await session.spot(0.7, "solver 9"), await session.spot(0.9, "solver 9"));
  assert.match(await session.text("#functions"), /Nothing was recorded .* in the selected range/);
  await page.keyboard.press("Escape");
  await page.getByLabel("Thread", { exact: true }).selectOption({ label: "solver 9 (60.0%)" });
  assert.deepEqual(await own(), { solve: "601 ms", main: "0 ns" });

  await session.click(session.spot(0.2, "loader 8"));
  assert.match(await session.text("#details"), /Sample of cpu-clock.*Thread loader 8.*Stack load main/i);
});

browserTest("the exported page picks threads too", async (session, page) => {
  session.run("export", session.write("app.txt", TWO_PHASES), "--to", "html", "-o", "app.html");
  await session.open("app.html");
  await page.getByLabel("Thread", { exact: true }).selectOption({ label: "loader 8 (40.0%)" });
  assert.match(await session.tooltipAt(session.frame(0.9, 2)), /^load Total 400 ms \(100\.0%\)/);
});

browserTest("a function's source is shown as text beside its cost", async (session, page) => {
  const url = join(session.folder, session.write("app.js", `// app\nspin(); // ${MARKUP}\n`));
  const nodes = [
    { id: 1, callFrame: { functionName: "(root)" }, children: [2] },
    { id: 2, callFrame: { functionName: "spin", url, lineNumber: 1 } },
  ];
  const profile = { nodes, startTime: 0, endTime: 3000, samples: [2, 2, 2], timeDeltas: [0, 1000, 1000] };
  await session.view(session.write("app.cpuprofile", profile));
  await page.locator("#calls").getByRole("button", { name: "spin" }).click();
  await session.tab("Source");
  assert.deepEqual(await session.rows("#source"), [
    ["", "", "1", "// app"],
    ["3.00 ms", "3.00 ms", "2", `spin(); // ${MARKUP}`],
  ]);
});

browserTest("a comparison shows what grew in red and what shrank in blue", async (session) => {
  const before = session.write("before.folded", "main;grows 1000\nmain;shrinks 3000\nmain;stays 4000\n");
  await session.view(before, session.write("after.folded", "main;grows 3000\nmain;shrinks 1000\nmain;stays 4000\n"));
  assert.match(await session.tooltipAt(session.frame(0.2, 2)), /^grows Before 1,000 After 3,000 Change \+2,000/);
  const redness = async (share) => session.colorAt(session.frame(share, 2)).then(([red, , blue]) => red - blue);
  assert.ok((await redness(0.2)) > 50 && (await redness(0.5)) < -50 && Math.abs(await redness(0.9)) < 20);
  await session.tab("Functions");
  const grows = (await session.rows("#functions")).find((row) => row.at(-1) === "grows");
  assert.deepEqual(grows.slice(0, 5), ["+2,000", "+2,000", "+200.0%", "1,000", "3,000"]);
});

/** Samples of `perf script`, from how many each thread has of each event and stack. */
function script(pid, counts) {
  const samples = counts.flatMap(([thread, event, stack, count], position) => {
    const frames = stack.split(";").map((name) => `\t1000 ${name}+0x1 (/app)\n`);
    const tid = pid + (thread === "loader" ? 1 : 2);
    const head = `${thread} ${pid}/${tid} [000] ${position + 1}.000000: ${event === "cpu-clock" ? 1000000 : 1} ${event}:\n`;
    return Array(count).fill(head + frames.reverse().join(""));
  });
  return samples.join("\n");
}

browserTest("a comparison can be inverted, narrowed and followed to callers", async (session, page) => {
  const side = (pid, copies, faults) =>
    script(pid, [
      ["loader", "cpu-clock", "main;load;copy", copies],
      ["solver", "cpu-clock", "main;solve;copy", 200],
      ["solver", "cpu-clock", "main;solve", 400],
      ["solver", "page-faults", "main;solve", faults],
    ]);
  await session.view(session.write("before.txt", side(10, 200, 300)), session.write("after.txt", side(50, 1400, 30)));
  assert.match(await session.text("#subtitle"), /^800 ms → 2\.00 s/);
  await page.keyboard.press("i");
  assert.match(await session.tooltipAt(session.frame(0.1, 1)), /^copy Before 400 ms After 1\.60 s.*beyond/);
  assert.match(await session.tooltipAt(session.frame(0.75, 2)), /^solve Before 200 ms After 200 ms.*within/);
  await page.locator("#calls").getByRole("button", { name: "copy" }).click();
  assert.match(await session.text("#calls"), /Total 400 ms → 1\.60 s.*Callers load \+1\.20 s solve 0 ns Callees None/i);

  await page.getByLabel("Thread", { exact: true }).selectOption({ label: "solver (42.9%)" });
  assert.match(await session.text("#subtitle"), /^600 ms → 600 ms/);
  await session.tab("Functions");
  assert.deepEqual((await session.rows("#functions")).map((row) => row.at(-1)).sort(), ["copy", "main", "solve"]);
  await page.getByLabel("Event", { exact: true }).selectOption({ label: "page-faults" });
  assert.match(await session.text("#subtitle"), /^300 → 30 /);
});

browserTest("the side panel shows the end of a long name", async (session) => {
  const names = [
    "example.org/team/store/index.(*Tree).Insert",
    "org.example.team.store.index.Tree.insert",
    "example::team::store::index::Tree::insert",
    "JS:insert /home/team/store/index/tree.js",
  ];
  await session.view(session.write("app.folded", names.map((name, at) => `main;${name} ${4 - at}\n`).join("")));
  await session.page.locator("#calls .name").first().waitFor();
  const shown = await session.page.locator("#calls .name").allTextContents();
  assert.deepEqual(shown, ["…index.(*Tree).Insert", "…Tree.insert", "…Tree::insert", names[3]]);
});

browserTest("the theme and the help answer to keys, and a damaged address is ignored", async (session, page) => {
  await session.view(session.write("app.folded", FOLDED));
  await page.goto(`${session.allowed}#focus=[&range="x"&tab=nowhere&thread={}`);
  const light = await session.colorAt(session.frame(0.5, 1));
  await page.keyboard.press("t");
  assert.ok((await session.colorAt(session.frame(0.5, 1))).every((part, at) => part < light[at]));
  await page.keyboard.press("?");
  assert.match(await session.text("#help-dialog"), /Zoom in and out/);
});
