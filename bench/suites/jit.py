"""From perf's recording of JIT code to named stacks, beside `perf inject --jit`. Needs perf, node and chromium."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness import Bench, Command, run

# Compiles thousands of small functions, and then runs each for long enough to be optimized.
SCRIPT = """
const functions = [];
for (let n = 0; n < 2000; n++)
  functions.push(eval(`(function work${n}(turns) { let x = ${n};
    for (let i = 0; i < turns; i++) x = (x * 31 + i) % 1000003; return x; })`));
let sum = 0;
for (const end = Date.now() + 4000; Date.now() < end; ) for (const work of functions) sum += work(5000);
"""
PERF_RECORD = ["perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-k", "mono", "-g", "-F", "10000"]
V8_FLAGS = ["--perf-prof", "--interpreted-frames-native-stack"]
OFFLINE = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Without its build id cache perf is at its fastest, and leaves the user's cache alone.
INJECT_AND_SCRIPT = """
perf --buildid-dir /dev/null inject --jit -i "$1"/perf.data -o "$1"/jitted.data &&
perf --buildid-dir /dev/null script --no-inline -i "$1"/jitted.data
"""


def node(folder: Path) -> Command:
    return ["node", *V8_FLAGS, folder / "work.js"]


def chromium(folder: Path) -> Command:
    flags = [f"--user-data-dir={folder}/profile", "--no-sandbox", f"--js-flags={','.join(V8_FLAGS)}", "--dump-dom"]
    return ["chromium", *OFFLINE, *flags, (folder / "work.html").as_uri()]


def recording(bench: Bench, program: Callable[[Path], Command]) -> Path:
    """Return a folder with a recording and its dumps. It is made in place, because the recording names their paths."""
    folder = (bench.work / f"jit-{program.__name__}").resolve()
    if not (folder / "perf.data").exists():
        folder.mkdir(exist_ok=True)
        (folder / "work.js").write_text(SCRIPT)
        (folder / "work.html").write_text('<script src="work.js"></script>')
        subprocess.run([*PERF_RECORD, "-o", "draft", *program(folder)], cwd=folder, capture_output=True, check=True)
        os.replace(folder / "draft", folder / "perf.data")
    return folder


def main(bench: Bench) -> None:
    for program in (node, chromium):
        folder = recording(bench, program)
        export: list[str | Path] = ["export", folder / "perf.data", "--to", "folded"]
        if ";work1999 " not in run([bench.proftrace, *export]):
            sys.exit(f"the export of {folder} has no JavaScript names")
        peer: Command = ["sh", "-c", INJECT_AND_SCRIPT, "sh", folder]
        bench.race(f"named stacks of {program.__name__}", export, "perf inject and perf script", peer, 10)
