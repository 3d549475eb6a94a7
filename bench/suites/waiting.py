"""What `record --wall` costs a program that switches threads 100,000 times a second. Needs root and perf."""

import tempfile
from pathlib import Path

from harness import Bench, run
from suites.profiles import info

SOURCE = Path(__file__).resolve().parents[2] / "crates/proftrace/tests/programs/waits.c"
SWITCHES = 200_000
# With -F, perf would sample the tracepoints at that frequency too.
SAME_EVENTS = ["-e", "cpu-clock/freq=999/", "-e", "sched:sched_switch", "-e", "sched:sched_waking", "--switch-events"]
PERF_RECORD = ["perf", "record", "-q", "-N", "--no-bpf-event"]


def main(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(dir=bench.work) as name:
        folder = Path(name)
        run(["cc", "-O2", "-g", "-pthread", SOURCE, "-o", folder / "waits"])
        program: list[str | Path] = [folder / "waits", "switches"]
        ours, theirs = folder / "ours.data", folder / "theirs.data"
        # perf mounts tracefs where it finds none, which must not outlive it.
        perf: list[str | Path] = ["unshare", "--mount", *PERF_RECORD, *SAME_EVENTS, "--call-graph", "dwarf"]
        alone, under_ours, under_perf, lost = [], [], [], 0
        for _ in range(2 * bench.runs):
            alone.append(float(run(program)))
            under_ours.append(float(run([bench.proftrace, "record", "--wall", "-q", "-o", ours, *program])))
            under_perf.append(float(run([*perf, "-o", theirs, *program])))
            lost += info(bench, ours)[1]
        peer_lost = info(bench, theirs)[1]
    work = f"a program of {min(alone):.2f} s with {SWITCHES / min(alone):,.0f} switches a second, under `--wall`"
    bench.judge_slowdown(work, under_ours, under_perf, f"{lost:,} lost, and {peer_lost:,} in perf's last run")
