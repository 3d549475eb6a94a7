"""From ftrace text to pandas frames, beside the real TRAPpy. Each gets a virtual environment, filled from PyPI."""

import statistics
import sys
from pathlib import Path

from harness import Bench, megabytes, run
from suites.sql import write_trace

ROOT = Path(__file__).resolve().parents[2]
TRAPPY_REQUIREMENTS = ROOT / "crates/python/tests/trappy-requirements.txt"
SWITCHES = (20_000, 200_000)

# Prints the seconds after the imports, and the number of rows.
PROGRAM = """
import sys, time
{imports}
trappy.FTrace.disable_cache = True
start = time.perf_counter()
trace = trappy.FTrace(sys.argv[1])
rows = sum(len(table.data_frame) for table in trace.trace_classes)
print(time.perf_counter() - start, rows)
"""


def environment(bench: Bench, name: str) -> Path:
    def make(folder: Path) -> None:
        run([sys.executable, "-m", "venv", folder])

    return bench.input(name, make) / "bin/python"


def environments(bench: Bench) -> tuple[Path, Path]:
    """Return a Python with this checkout's package, and one with TRAPpy."""
    ours, theirs = environment(bench, "proftrace-python"), environment(bench, "trappy-python")
    run([theirs, "-m", "pip", "install", "-r", TRAPPY_REQUIREMENTS])
    # This builds in the checkout's target folder, and so shares the libraries of the release binary.
    run([ours, "-m", "pip", "install", f"{ROOT}[batch,plot,polars]"])
    return ours, theirs


def switches_trace(bench: Bench, switches: int) -> Path:
    return bench.input(f"switches-{switches}.txt", lambda path: write_trace(path, switches))


def read_frames(python: Path, imports: str, trace: Path) -> tuple[float, int]:
    seconds, rows = run([python, "-I", "-c", PROGRAM.format(imports=imports), trace]).split()
    return float(seconds), int(rows)


def main(bench: Bench) -> None:
    ours, theirs = environments(bench)
    for switches in SWITCHES:
        race(bench, ours, theirs, switches_trace(bench, switches))


def race(bench: Bench, ours: Path, theirs: Path, trace: Path) -> None:
    programs = {ours: "from proftrace import trappy", theirs: "import trappy"}
    seconds: dict[Path, list[float]] = {ours: [], theirs: []}
    row_counts = set()
    for _ in range(bench.runs):
        for python, imports in programs.items():
            taken, rows = read_frames(python, imports, trace)
            seconds[python].append(taken)
            row_counts.add(rows)
    if len(row_counts) > 1:
        sys.exit(f"the frames of {trace} differ in their number of rows: {row_counts}")
    mine, peer = map(statistics.median, seconds.values())
    work = f"pandas frames from {megabytes(trace.stat().st_size)} of ftrace text"
    bench.judge(work, f"{mine:.3f} s", f"TRAPpy: {peer:.3f} s", peer / mine, least=30)
