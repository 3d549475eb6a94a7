"""The Python package's calls, each from the file on and without the imports, beside the fastest way to the like. Needs
what the suites commands and trappy do."""

import statistics
from pathlib import Path

from harness import Bench, Command, megabytes, run
from suites import trappy
from suites.commands import COLLAPSE, SAMPLY
from suites.dump import short_go_profile
from suites.profile_formats import short_go_build

FILES_IN_BATCH = 4

# Prints the seconds that a call takes.
PROGRAM = """
import io, shutil, sys, tempfile, time
import matplotlib, pandas, polars, proftrace, pyarrow
matplotlib.use("agg")
from proftrace import batch, plot
file, call = sys.argv[1:]
def draw(axes):
    axes.figure.savefig(io.BytesIO())
with tempfile.TemporaryDirectory() as folder:
    if "batch" in call:
        import distributed
        client = distributed.Client(processes=False, dashboard_address="127.0.0.1:0")
        files = [shutil.copy(file, f"{folder}/{copy}") for copy in range(COPIES)]
    start = time.perf_counter()
    eval(call)
    print(time.perf_counter() - start)
""".replace("COPIES", str(FILES_IN_BATCH))

TRACE_CALLS = [
    'proftrace.open(file).table("sched").to_pandas()',
    'proftrace.open(file).query("select cpu, sum(dur) from sched group by cpu").to_polars()',
    'draw(plot.signal(proftrace.open(file), "sched:dur", pivot="cpu"))',
    "draw(plot.tasks(proftrace.open(file)))",
    "draw(plot.latency(proftrace.open(file)))",
]


def race(bench: Bench, python: Path, file: Path, call: str, peer_name: str, peer_seconds: float) -> None:
    seconds = statistics.median(float(run([python, "-I", "-c", PROGRAM, file, call])) for _ in range(bench.runs))
    work = f"`{call}`, {megabytes(file.stat().st_size)}"
    bench.judge(work, f"{seconds:.3f} s", f"{peer_name}: {peer_seconds:.3f} s", peer_seconds / seconds, least=1)


def race_profile(bench: Bench, python: Path, file: Path) -> None:
    flat: Command = ["perf", "report", "--stdio", "--no-children", "-g", "none", "-i", file]
    script: Command = ["perf", "script", "--no-inline", "-i", file]
    peers = bench.time(flat, script, [*COLLAPSE, file], [*SAMPLY, file], runs=1)
    report, text, collapse, samply = (timing.seconds for timing in peers)
    by_function = "select function, sum(weight) from sample group by 1"
    calls = [
        ('proftrace.open(file).table("sample").to_pandas()', "perf script, without parsing", text),
        ("proftrace.open(file).flame_graph()", "perf script and inferno, without drawing", collapse),
        ("proftrace.open(file).pprof()", "samply", samply),
        (f'batch.query(files, "{by_function}")', f"{FILES_IN_BATCH} times perf report", FILES_IN_BATCH * report),
        ("batch.merge(files)", f"{FILES_IN_BATCH} times samply, without merging", FILES_IN_BATCH * samply),
    ]
    for call, peer_name, peer_seconds in calls:
        race(bench, python, file, call, peer_name, peer_seconds)


def main(bench: Bench) -> None:
    ours, theirs = trappy.environments(bench)
    for file in [short_go_profile(bench), short_go_build(bench)]:
        race_profile(bench, ours, file)
    for switches in trappy.SWITCHES:
        trace = trappy.switches_trace(bench, switches)
        reading, _ = trappy.read_frames(theirs, "import trappy", trace)
        for call in TRACE_CALLS:
            race(bench, ours, trace, call, "TRAPpy, reading alone", reading)
