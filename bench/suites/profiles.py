"""Recording on Linux and reading perf.data, beside perf and samply. Needs perf, samply and go."""

import json
import sys
import tempfile
from pathlib import Path

from harness import Bench, megabytes, run

# Works the interpreter's parser, compiler, regular expressions and JSON code, and prints the time that it took.
PYTHON_WORK = """
import argparse, ast, inspect, json, re, sys, time
source = inspect.getsource(argparse)
start = time.perf_counter()
deadline = start + float(sys.argv[2])
for _ in range(int(sys.argv[1])):
    tree = ast.parse(source)
    compile(tree, "argparse", "exec")
    json.loads(json.dumps(sorted(re.findall(r"\\w+", ast.unparse(tree)))))
    if time.perf_counter() > deadline:
        break
print(time.perf_counter() - start)
"""
PERF_RECORD = ["perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock"]


def python_work(rounds: int, seconds: float = 1e6) -> list[str]:
    return [sys.executable, "-c", PYTHON_WORK, str(rounds), str(seconds)]


def cpython_profile(bench: Bench) -> Path:
    """Over 30,000 samples with stack copies."""

    def record(path: Path) -> None:
        run([*PERF_RECORD, "-m", "2048", "-F", "4000", "--call-graph", "dwarf", "-o", path, *python_work(10**6, 8.5)])

    return bench.input("cpython-dwarf.data", record)


def go_build_profile(bench: Bench) -> Path:
    """A little over two million frame-pointer samples, however fast the machine is."""

    def record(path: Path) -> None:
        with tempfile.TemporaryDirectory() as cache:
            build = ["sh", "-c", "timeout 56 sh -c 'while go build -a std; do :; done'; [ $? = 124 ]"]
            sampled = [*PERF_RECORD, "-F", "20000", "-g", "-o", str(path), "taskset", "-c", "0,1", *build]
            run(sampled, GOCACHE=cache, GOTMPDIR=cache, CGO_ENABLED="0")

    return bench.input("go-build.data", record)


def info(bench: Bench, path: Path) -> tuple[int, int]:
    """Return the samples that a file holds, and those that were lost."""
    facts = json.loads(run([bench.proftrace, "info", "--json", path]))
    return facts["samples"], sum(p["count"] for p in facts["problems"] if p["kind"] == "lost_samples")


def reading(bench: Bench) -> None:
    cpython, go = cpython_profile(bench), go_build_profile(bench)
    samply = ["samply", "import", "--save-only", "-o", "samply.json.gz"]
    dwarf = f"{info(bench, cpython)[0]:,} DWARF samples of CPython"
    bench.race(f"folded export of {dwarf}", ["export", cpython, "--to", "folded"], "samply", [*samply, cpython], 2)
    many = f"{info(bench, go)[0]:,} samples of a Go build"
    perf_report: list[str | Path] = ["perf", "report", "--stdio", "--no-children", "-g", "none", "-i", go]
    ours, theirs = bench.race(f"report of {many}", ["report", go], "perf report", perf_report, 2)
    memory = ours.peak_bytes / theirs.peak_bytes
    bench.judge("its peak memory", megabytes(ours.peak_bytes), megabytes(theirs.peak_bytes), memory, most=1.5)
    bench.race(f"diff of twice {many}", ["diff", go, go], "perf diff, self time only", ["perf", "diff", go, go], 1)
    export: list[str | Path] = ["export", go, "--to", "pprof", "-o", "go-build.pb.gz"]
    ours, theirs = bench.time([bench.proftrace, *export], [*samply, go], runs=1)
    peer = f"samply: {theirs.seconds:.3f} s"
    bench.judge(f"pprof export of {many}", f"{ours.seconds:.3f} s", peer, theirs.seconds / ours.seconds, least=10)


def recording(bench: Bench, folder: Path) -> None:
    ours, theirs = folder / "ours.data", folder / "theirs.data"
    perf_true: list[str | Path] = ["perf", "record", "--no-bpf-event", "-o", theirs, "true"]
    bench.race("recording `true`", ["record", "-o", ours, "true"], "perf record", perf_true, 2)

    run([bench.proftrace, "record", "-o", ours, *python_work(80)])
    run(["perf", "record", "-N", "--no-bpf-event", "--call-graph", "dwarf", "-o", theirs, *python_work(80)])
    small, large = ours.stat().st_size, theirs.stat().st_size
    bench.judge("size of a DWARF recording", megabytes(small), f"perf: {megabytes(large)}", large / small, least=50)

    fast = ["-F", "10000", "--call-graph", "dwarf,8192"]
    under_ours, under_perf, lost = [], [], 0
    # The machine drifts within seconds, so many short pairs tell more than a few long ones.
    for _ in range(30 * bench.runs):
        under_ours.append(float(run([bench.proftrace, "record", "-q", *fast, "-o", ours, *python_work(10)])))
        under_perf.append(float(run([*PERF_RECORD, *fast, "-o", theirs, *python_work(10)])))
        lost += info(bench, ours)[1]
        for path in [ours, theirs]:
            path.unlink()
    run([bench.proftrace, "record", "-q", *fast, "-o", ours, *python_work(10**6, 5)])
    lost += info(bench, ours)[1]
    bench.judge_slowdown("a program's run time at 10 kHz", under_ours, under_perf, f"{lost} samples lost")
    if lost:
        bench.missed.append("no lost samples at 10 kHz")


def main(bench: Bench) -> None:
    reading(bench)
    with tempfile.TemporaryDirectory(dir=bench.work) as folder:
        recording(bench, Path(folder))
