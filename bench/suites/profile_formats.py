"""pprof and `perf script` text, beside Go's pprof and inferno. Needs perf, go and inferno-collapse-perf."""

import subprocess
import tempfile
from pathlib import Path

from harness import Bench, megabytes, run
from suites.profiles import PERF_RECORD


def short_go_build(bench: Bench) -> Path:
    """Some 300,000 samples with deep and varied stacks."""

    def record(path: Path) -> None:
        with tempfile.TemporaryDirectory() as cache:
            build = ["taskset", "-c", "0,1", "go", "build", "go/types"]
            run([*PERF_RECORD, "-F", "20000", "-g", "-o", path, *build], GOCACHE=cache, CGO_ENABLED="0")

    return bench.input("go-types-build.data", record)


def main(bench: Bench) -> None:
    recording = short_go_build(bench)

    def export(path: Path) -> None:
        run([bench.proftrace, "export", recording, "--to", "pprof", "-o", path])

    def script(path: Path) -> None:
        with path.open("wb") as text:
            subprocess.run(["perf", "script", "--no-inline", "-i", recording], stdout=text, check=True)

    profile, text = bench.input("go-types-build.pb.gz", export), bench.input("go-types-build.txt", script)
    # Running the tool itself leaves out the time that the go command takes to find it.
    pprof = run(["go", "tool", "-n", "pprof"], CGO_ENABLED="0").strip()
    work = f"report of {megabytes(profile.stat().st_size)} of pprof"
    bench.race(work, ["report", profile], "go tool pprof -top", [pprof, "-top", "-symbolize=none", profile], 5)
    work = f"folded export of {megabytes(text.stat().st_size)} of `perf script` text"
    bench.race(work, ["export", text, "--to", "folded"], "inferno", ["inferno-collapse-perf", text], 3)
