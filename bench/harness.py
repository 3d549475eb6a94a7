"""Times proftrace beside its peers and judges the ratios. Needs GNU time."""

import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    """Medians over the runs of one command."""

    seconds: float
    peak_bytes: float


@dataclass
class Bench:
    """What a suite needs: the binary, a folder for inputs, and a place to put results."""

    proftrace: Path
    work: Path
    runs: int
    missed: list[str] = field(default_factory=list)

    def input(self, name: str, make: Callable[[Path], None]) -> Path:
        """Return the named input, making it only if an earlier run has not."""
        path = self.work / name
        if not path.exists():
            print(f"making {name}", file=sys.stderr, flush=True)
            draft = path.with_name(f"draft-{name}")
            draft.unlink(missing_ok=True)
            make(draft)
            draft.rename(path)
        return path

    def time(self, *commands: Command, runs: int | None = None) -> list[Timing]:
        """Time the commands in turns, so that drift hits them alike. The first round warms the cache."""
        rounds = [[self._time_once(command) for command in commands] for _ in range(1 + (runs or self.runs))]
        return [
            Timing(statistics.median(t.seconds for t in timings), statistics.median(t.peak_bytes for t in timings))
            for timings in zip(*rounds[1:], strict=True)
        ]

    def _time_once(self, command: Command) -> Timing:
        with tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile("r") as peak:
            # A child's peak memory starts at its parent's, so a small program has to be the parent.
            measured: Command = ["time", "--format=%M", "--output", peak.name, *command]
            start = time.perf_counter()
            status = subprocess.call(
                measured, cwd=self.work, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors
            )
            seconds = time.perf_counter() - start
            if status:
                errors.seek(0)
                sys.exit(f"{shlex.join(map(str, command))} failed:\n{errors.read().decode(errors='replace')}")
            return Timing(seconds, 1024 * int(peak.read()))

    def judge(self, work: str, ours: str, peer: str, ratio: float, *, least: float = 0, most: float = 0) -> None:
        """Print one row of results, with a ratio that has either a floor or a ceiling."""
        holds = ratio <= most if most else ratio >= least
        target = f"at most {most:g}x" if most else f"at least {least:g}x"
        print(f"| {work} | {ours} | {peer} | {ratio:.2f}x | {target}{'' if holds else ' (MISSED)'} |", flush=True)
        if not holds:
            self.missed.append(work)

    def judge_slowdown(self, work: str, ours: Sequence[float], peer: Sequence[float], note: str) -> None:
        """Judge a program's run times under each recorder, taken in pairs. The row shows twice the standard error."""
        ratios = [mine / theirs for mine, theirs in zip(ours, peer, strict=True)]
        error = 2 * statistics.stdev(ratios) / math.sqrt(len(ratios))
        mine, theirs = f"{statistics.mean(ours):.3f} s", f"under perf: {statistics.mean(peer):.3f} s"
        ratio = statistics.mean(ratios)
        self.judge(f"{work}, {len(ratios)} pairs, {ratio:.3f}x ± {error:.3f}; {note}", mine, theirs, ratio, most=1)

    def race(self, work: str, ours: Command, peer_name: str, peer: Command, least: float) -> list[Timing]:
        """Time proftrace with the given arguments beside a peer, and judge how many times as fast it is."""
        mine, theirs = self.time([self.proftrace, *ours], peer)
        peer_time = f"{peer_name}: {theirs.seconds:.3f} s"
        self.judge(work, f"{mine.seconds:.3f} s", peer_time, theirs.seconds / mine.seconds, least=least)
        return [mine, theirs]


def run(command: Command, **environment: str) -> str:
    """Run a command that must succeed, and return its output."""
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"
