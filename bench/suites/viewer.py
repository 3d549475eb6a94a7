"""The viewer in a real browser. Needs chromium, playwright from PyPI, and what the suites profiles and perfetto do."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from harness import Bench, megabytes
from suites.perfetto import scheduler_trace, track_event_trace
from suites.profiles import go_build_profile

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
MOST_SECONDS_TO_PICTURE = 2
MOST_SECONDS_TO_ANSWER = 0.05
MOST_PAGE_BYTES = 300e6

# Notes when the user last acted, and when each kind of answer was last painted.
OBSERVER = """
window.painted = {};
for (const type of ["keydown", "wheel", "click"]) {
  addEventListener(type, (event) => { window.acted = event.timeStamp; window.painted = {}; }, true);
}
const send = window.fetch;
window.fetch = async (url, options) => {
  const response = await send(url, options);
  const question = JSON.parse(options.body);
  const answer = await response.json();
  const note = () => { window.painted[question.ask] = performance.now(); };
  if (question.groups?.[0] !== null) requestAnimationFrame(() => setTimeout(note));
  return { ok: response.ok, json: async () => answer };
};
"""
IDLE = "document.body.ariaBusy === 'false'"


def answer_seconds(page: Page, kind: str, act: Callable[[], None]) -> float:
    """From the input event until the frame with the new data has been painted."""
    page.wait_for_function(IDLE)
    page.wait_for_timeout(100)
    act()
    # The page is left alone meanwhile, so that asking it costs nothing.
    time.sleep(0.1)
    page.wait_for_function(f"window.painted.{kind} !== undefined")
    return float(page.evaluate(f"window.painted.{kind} - window.acted")) / 1000


def move_timeline(page: Page) -> Iterator[float]:
    """Zooms in from the whole recording, pans at each level, and zooms out again."""
    page.hover("#ruler")
    for zoom in [-200] * 12 + [200] * 11:
        yield answer_seconds(page, "marks", partial(page.mouse.wheel, 0, zoom))
        yield answer_seconds(page, "marks", partial(page.mouse.wheel, zoom / 2, 0))


def zoom_flame(page: Page) -> Iterator[float]:
    for depth in range(1, 6):
        yield answer_seconds(
            page, "flame", partial(page.click, "#flame-canvas", position={"x": 10, "y": 15 + 19 * depth})
        )
        yield answer_seconds(page, "flame", partial(page.keyboard.press, "Escape"))


def page_peak_bytes(browser: Browser) -> int:
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    statuses = [
        Path(f"/proc/{process['id']}/status").read_text() for process in processes if process["type"] == "renderer"
    ]
    return 1024 * max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses)


def measure(bench: Bench, browser: Browser, name: str, file: Path) -> None:
    """The browser is open already, as a user's is."""
    pictures, answers, peaks = [], dict[str, list[float]](), []
    for run in range(1 + bench.runs):
        # Playwright's waits evaluate text, which the page's policy forbids.
        page = browser.new_page(viewport={"width": 1600, "height": 1000}, bypass_csp=True)
        page.add_init_script(OBSERVER)
        start = time.perf_counter()
        command: list[str | Path] = [bench.proftrace, "view", "--no-open", file]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                assert server.stdout
                page.goto(server.stdout.readline().strip())
                page.wait_for_function("window.painted.marks && (window.painted.flame || flame.hidden)", polling=10)
                pictures.append(time.perf_counter() - start)
                if run == bench.runs:
                    answers["timeline pan or zoom"] = list(move_timeline(page))
                    answers["flame graph zoom"] = list(zoom_flame(page)) if page.is_visible("#flame") else []
                peaks.append(page_peak_bytes(browser))
            finally:
                page.close()
                server.terminate()
    first, limit = statistics.median(pictures[1:]), MOST_SECONDS_TO_PICTURE
    bench.judge(f"view of {name}: first picture", f"{first:.2f} s", f"limit: {limit} s", first / limit, most=1)
    for action, times in filter(lambda pair: pair[1], answers.items()):
        ours = f"{1000 * max(times):.0f} ms (median {1000 * statistics.median(times):.0f})"
        limit_text = f"limit: {1000 * MOST_SECONDS_TO_ANSWER:.0f} ms"
        bench.judge(
            f"its slowest {action} of {len(times)}", ours, limit_text, max(times) / MOST_SECONDS_TO_ANSWER, most=1
        )
    limit_text = f"limit: {megabytes(MOST_PAGE_BYTES)}"
    bench.judge("its page's peak RSS", megabytes(max(peaks)), limit_text, max(peaks) / MOST_PAGE_BYTES, most=1)


def main(bench: Bench) -> None:
    inputs = [
        ("a scheduler trace", scheduler_trace(bench, compact=False)),
        ("a Go build's samples", go_build_profile(bench)),
        ("nested slices", track_event_trace(bench)),
    ]
    chromium = shutil.which("chromium") or sys.exit("the viewer's benchmark needs chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-gpu", "--no-first-run"])
        for name, file in inputs:
            measure(bench, browser, f"{name}, {megabytes(file.stat().st_size)}", file)
        browser.close()
