"""`query` on 2.9M scheduler slices. The binary must have the feature `sql`.

Perfetto's trace processor is in no package registry, so its times are those measured on one machine, scaled by how
fast `md5sum` is on this one. Like them, ours leave out the load: each is what one more run of the statement adds.
"""

import csv
import random
import sys
from pathlib import Path

from harness import Bench, run

SLICES = 2_900_000
CPUS = 8
THREADS = 1500
# Enough for the repeats to outweigh the noise of the load.
REPEATS = 20
YARDSTICK_BYTES_PER_SECOND = 600e6

# Each with the seconds that the trace processor takes.
QUERIES = {
    "sum by thread": (
        "select utid, name, sum(dur) from sched join thread using (utid) group by utid, name order by 3 desc limit 10",
        0.35,
    ),
    "group thread states": (
        "select utid, state, count(*), sum(dur) from thread_state group by utid, state order by 4 desc limit 10",
        1.4,
    ),
    "lag per CPU": (
        "select cpu, max(gap) from"
        " (select cpu, ts - lag(ts) over (partition by cpu order by ts) as gap from sched) group by cpu",
        3.2,
    ),
}
DURING_SLICES = "select utid, sum(dur) from span_join(slice, sched) group by utid order by 2 desc limit 10"


def write_trace(path: Path, switches: int) -> None:
    """Write ftrace text in which threads are woken and take turns, with a slice in every hundredth turn."""
    chance = random.Random(1)
    asleep, running = list(range(1000, 1000 + THREADS)), [0] * CPUS
    names = {tid: f"worker-{tid}" for tid in asleep} | {0: "swapper"}
    micros = 100_000_000
    with path.open("w") as out:
        out.write(f"# tracer: nop\n# entries-in-buffer/entries-written: 1/1   #P:{CPUS}\n")
        for index in range(switches):
            cpu = int(chance.random() * CPUS)
            before, after = running[cpu], 0
            micros += 1 + int(chance.random() * 20)
            task = names[before] if before else "<idle>"
            head = f"{task:>16}-{before:<5} [{cpu:03}] d..2 {micros // 10**6}.{micros % 10**6:06}:"
            if not before or chance.random() < 0.5:
                place = int(chance.random() * len(asleep))
                after, asleep[place] = asleep[place], asleep[-1]
                asleep.pop()
                out.write(f"{head} sched_wakeup: comm={names[after]} pid={after} prio=120 target_cpu={cpu:03}\n")
            if before:
                asleep.append(before)
            if index % 100 == 0:
                out.write(f"{head} tracing_mark_write: {'S' if index % 200 == 0 else 'F'}|1000|frame|{index // 200}\n")
            out.write(
                f"{head} sched_switch: prev_comm={names[before]} prev_pid={before} prev_prio=120 "
                f"prev_state={'S' if before else 'R'} ==> next_comm={names[after]} next_pid={after} next_prio=120\n"
            )
            running[cpu] = after


def main(bench: Bench) -> None:
    trace = bench.input(f"switches-{SLICES}.txt", lambda path: write_trace(path, SLICES))
    query: list[str | Path] = [bench.proftrace, "query", trace, "--format", "csv"]
    [_, counted] = csv.reader(run([*query, "select count(*) from sched"]).splitlines())
    if counted != [str(SLICES)]:
        sys.exit(f"sched has {counted} rows, and not {SLICES}")

    statements = [sql for sql, _ in QUERIES.values()] + [DURING_SLICES]
    scripts = [";".join([sql] * times) for sql in statements for times in (1, 1 + REPEATS)]
    md5sum, load, *timings = bench.time(["md5sum", trace], *([*query, sql] for sql in ["select 1", *scripts]))
    slowness = YARDSTICK_BYTES_PER_SECOND / (trace.stat().st_size / md5sum.seconds)
    seconds = [(many.seconds - one.seconds) / REPEATS for one, many in zip(timings[::2], timings[1::2], strict=True)]
    for (work, (_, theirs)), ours, first in zip(QUERIES.items(), seconds, timings[::2], strict=False):
        described = f"{ours:.3f} s ({first.seconds - load.seconds:.3f} s with deriving the table)"
        peer = f"trace processor: {theirs * slowness:.3f} s"
        bench.judge(f"SQL on {SLICES:,} slices: {work}", described, peer, theirs * slowness / ours, least=5)
    work = f"SQL on {SLICES:,} slices: what ran during each slice"
    bench.judge(work, f"{seconds[-1]:.3f} s", f"loading: {load.seconds:.3f} s", seconds[-1] / load.seconds, most=1)
