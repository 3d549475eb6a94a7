// Runs the real binary and a real browser. A console error, or a request to any other origin, fails the test.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const PROFTRACE = resolve(process.env.PROFTRACE ?? "target/debug/proftrace");
const QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
const PATIENCE_MS = 30_000;

const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
assert(executablePath, "install chromium, or set CHROMIUM to a browser's path");
const browser = await chromium.launch({ executablePath, args: [...QUIET, "--disable-gpu", "--no-first-run"] });
after(() => browser.close());

class Session {
  folder = mkdtempSync(join(tmpdir(), "proftrace-"));
  faults = [];
  servers = [];
  allowed = "data:";

  constructor(page) {
    this.page = page;
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("console", (message) => message.type() === "error" && this.faults.push(message.text()));
    page.on("pageerror", (error) => this.faults.push(error.stack));
    page.on("dialog", (dialog) => this.faults.push(dialog.message()) && dialog.dismiss());
    page.on("request", (request) => {
      if (![this.allowed, "data:"].some((start) => request.url().startsWith(start))) this.faults.push(request.url());
    });
  }

  write(name, content) {
    writeFileSync(join(this.folder, name), typeof content === "string" ? content : JSON.stringify(content));
    return name;
  }

  run(...args) {
    return execFileSync(PROFTRACE, args, { cwd: this.folder, encoding: "utf8", maxBuffer: Infinity });
  }

  async view(...args) {
    const server = spawn(PROFTRACE, ["view", "--no-open", ...args], { cwd: this.folder });
    this.servers.push(server);
    const failure = once(server, "exit").then(() => [`it ended: ${server.stderr.read()}`]);
    [this.allowed] = await Promise.race([once(createInterface(server.stdout), "line"), failure]);
    assert.match(this.allowed, /^http:\/\/127\.0\.0\.1:/);
    await this.page.goto(this.allowed);
    await this.settled();
  }

  async open(name) {
    this.allowed = pathToFileURL(join(this.folder, name)).href;
    await this.page.goto(this.allowed);
  }

  /** Waits until every question has been answered and drawn. */
  async settled() {
    await this.page.evaluate(async () => {
      for (let calm = 0; calm < 3; calm = document.body.ariaBusy === "false" ? calm + 1 : 0) {
        await new Promise(requestAnimationFrame);
      }
    });
  }

  async text(selector) {
    await this.settled();
    return (await this.page.locator(selector).innerText()).replace(/\s+/g, " ").trim();
  }

  async rows(selector) {
    await this.settled();
    const cells = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent));
    return this.page.locator(`${selector} tbody tr`).evaluateAll(cells);
  }

  tab(name) {
    return this.page.getByRole("tab", { name }).click();
  }

  /** A point in the flame graph, by its share of the width and its depth below the root. */
  async frame(share, depth) {
    await this.settled();
    const { x, y, width } = await this.page.locator("#flame-canvas").boundingBox();
    return [x + 6 + share * (width - 12), y + 15 + depth * 19];
  }

  /** A point on the timeline, by its share of the width and its row's name. */
  async spot(share, name, { lane = 0, nth = 0 } = {}) {
    await this.settled();
    const label = this.page.locator("#labels > :not(.group)").and(this.page.getByTitle(name, { exact: true }));
    const [row, canvas] = [await label.nth(nth).boundingBox(), await this.page.locator("#marks").boundingBox()];
    return [canvas.x + share * canvas.width, row.y + 9 + lane * 17];
  }

  async click(point) {
    await this.page.mouse.click(...(await point));
  }

  async tooltipAt(point) {
    await this.page.mouse.move(...(await point));
    return this.text("#tooltip");
  }

  async drag(from, to) {
    await this.page.mouse.move(...from);
    await this.page.mouse.down();
    await this.page.mouse.move(...to, { steps: 4 });
    await this.page.mouse.up();
  }

  /** Waits until the URL holds a value that passes the check, and returns it. */
  async saved(key, check = (value) => value !== null) {
    const read = (url) => JSON.parse(new URLSearchParams(url.hash.slice(1)).get(key));
    await this.page.waitForURL((url) => check(read(url)));
    return read(new URL(this.page.url()));
  }

  /** The red, green and blue of a canvas at a point of the page. */
  async colorAt(point) {
    await this.page.mouse.move(0, 0);
    await this.settled();
    const read = ([x, y]) => {
      const canvas = document.elementFromPoint(x, y);
      const { left, top } = canvas.getBoundingClientRect();
      return [
        ...canvas
          .getContext("2d")
          .getImageData(x - left, y - top, 1, 1)
          .data.slice(0, 3),
      ];
    };
    return this.page.evaluate(read, await point);
  }
}

export function browserTest(name, body) {
  test(name, async () => {
    const session = new Session(await browser.newPage({ viewport: { width: 1400, height: 900 } }));
    try {
      await body(session, session.page);
      assert.deepEqual(session.faults, []);
    } finally {
      await session.page.close();
      for (const server of session.servers) server.kill();
      rmSync(session.folder, { recursive: true });
    }
  });
}
