"""`dump` beside `perf report -D`, and its memory as the input grows. Needs perf and go."""

import tempfile
from pathlib import Path

from harness import Bench, megabytes, run
from suites.profiles import PERF_RECORD, go_build_profile, python_work


def short_go_profile(bench: Bench) -> Path:
    def record(path: Path) -> None:
        with tempfile.TemporaryDirectory() as cache:
            build = ["sh", "-c", "timeout 5 go build -a std; true"]
            run([*PERF_RECORD, "-F", "20000", "-g", "-o", path, *build], GOCACHE=cache, CGO_ENABLED="0")

    return bench.input("go-short.data", record)


def main(bench: Bench) -> None:
    def record_python(path: Path) -> None:
        run([*PERF_RECORD, "-m", "2048", "-F", "2000", "--call-graph", "dwarf", "-o", path, *python_work(10**6, 1)])

    # perf takes minutes on the large inputs of the other suites.
    go, python = short_go_profile(bench), bench.input("cpython-short.data", record_python)
    peak = 0.0
    for work, path in [("stack copies of CPython", python), ("call chains of a Go build", go)]:
        name = f"dump of {megabytes(path.stat().st_size)} with {work}"
        ours, _ = bench.race(name, ["dump", path], "perf report -D", ["perf", "report", "-D", "-i", path], 10)
        peak = ours.peak_bytes
    large = go_build_profile(bench)
    [ours] = bench.time([bench.proftrace, "dump", large], runs=1)
    growth = f"its peak memory on {large.stat().st_size / go.stat().st_size:.0f} times the input"
    bench.judge(growth, megabytes(ours.peak_bytes), f"before: {megabytes(peak)}", ours.peak_bytes / peak, most=2.5)
    work = f"`dump --stats` of {megabytes(large.stat().st_size)}"
    bench.race(work, ["dump", "--stats", large], "perf report --stats", ["perf", "report", "--stats", "-i", large], 1)
