"""How often `diff` marks a change between real recordings, when there is none and when there is one."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import Bench, run
from suites.profiles import python_work

PROGRAMS = Path(__file__).parents[2] / "crates/proftrace/tests/programs"
TRIES = 20
RUNS = 5


def build(bench: Bench, name: str) -> Path:
    def make(path: Path) -> None:
        run(["cc", "-O2", "-g", "-pthread", PROGRAMS / f"{name}.c", "-o", path])

    return bench.input(f"diff-{name}", make)


def record(bench: Bench, name: str, command: Sequence[str | Path], count: int, *options: str) -> list[Path]:
    """Recordings in the order in which they were made, so that neighbours differ as a user's two sides would."""

    def make(path: Path) -> None:
        run([bench.proftrace, "record", *options, "-o", path, "--", *command])

    return [bench.input(f"diff-{name}-{index}.data", make) for index in range(count)]


def compare(bench: Bench, before: list[Path], after: list[Path]) -> tuple[int, set[str]]:
    """Return the number of marked rows, and the marked functions."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = [Path(scratch, "before"), Path(scratch, "after")]
        for side, runs in zip(sides, [before, after], strict=True):
            side.mkdir()
            for path in runs:
                shutil.copy(path, side)
        result = json.loads(run([bench.proftrace, "diff", "--json", *sides]))
    return result["significant_changes"], {row["name"] for row in result["functions"] if row["significant"]}


def judge(bench: Bench, work: str, outcomes: list[bool], least: float) -> None:
    bench.judge(work, f"{sum(outcomes)} of {len(outcomes)}", "", sum(outcomes) / len(outcomes), least=least)


def main(bench: Bench) -> None:
    steps, waits = build(bench, "steps"), build(bench, "waits")
    same = record(bench, "steps", [steps, "500", "300"], 2 * TRIES)
    programs = {
        "a C program": same,
        "CPython": record(bench, "cpython", python_work(3), 2 * TRIES),
        "threads that share a lock, with --wall": record(bench, "mutex", [waits, "mutex"], 2 * TRIES, "--wall"),
    }
    for program, runs in programs.items():
        quiet = [compare(bench, [runs[2 * at]], [runs[2 * at + 1]])[0] == 0 for at in range(TRIES)]
        judge(bench, f"{program} against itself, one run a side: nothing marked", quiet, 0.95)
        # These tries overlap, since separate ones would need 200 recordings.
        quiet = [compare(bench, runs[at : at + RUNS], runs[at + RUNS : at + 2 * RUNS])[0] == 0 for at in range(TRIES)]
        judge(bench, f"{program} against itself, {RUNS} runs a side: nothing marked", quiet, 0.95)

    doubled = record(bench, "steps-doubled", [steps, "500", "600"], TRIES)
    found = ["sort" in compare(bench, [same[at]], [doubled[at]])[1] for at in range(TRIES)]
    judge(bench, "a function that does twice the work, one run a side: marked", found, 0.9)
    grown = record(bench, "steps-grown", [steps, "650", "300"], TRIES)
    starts = range(TRIES - RUNS + 1)
    found = ["parse" in compare(bench, same[at : at + RUNS], grown[at : at + RUNS])[1] for at in starts]
    judge(bench, f"a function that does 30% more work, {RUNS} runs a side: marked", found, 0.9)
