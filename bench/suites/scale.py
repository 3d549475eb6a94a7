"""`report` on a megabyte of each large input, plain and gzipped, and on ten times all of it. Needs what the inputs' own
suites do, 12 GB of disk and 16 GB of memory."""

import re
import struct
import tempfile
import zlib
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from harness import Bench, megabytes
from suites import chrome_json, kernel_traces, perfetto, profiles

TIMES = 10
SMALL_BYTES = 1_000_000
MOST_SMALL_SECONDS = 0.05
# Short runs are cheap and noisy, so there are this many times more.
SMALL_RUNS = 5
# Two timings of the same work differ by this much.
TIME_NOISE = 1.15


def repeat_text(source: Path, path: Path) -> None:
    """Each copy's times get two more leading digits."""
    marked = re.sub(rb" (?=\d+\.\d{6}: )", b" \0", source.read_bytes())
    with path.open("wb") as out:
        out.writelines(marked.replace(b"\0", b"%d" % (10 + copy)) for copy in range(TIMES))


def repeat_bundles(source: Path, path: Path) -> None:
    """Each copy's bundles name a kernel clock that is an hour further behind."""
    classes = import_module("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
    trace = classes.Trace.FromString(source.read_bytes())
    bundles = [packet.ftrace_events for packet in trace.packet if packet.HasField("ftrace_events")]
    with path.open("wb") as out:
        for copy in range(TIMES):
            for bundle in bundles:
                bundle.ftrace_clock = classes.FTRACE_CLOCK_GLOBAL
                bundle.ftrace_timestamp, bundle.boot_timestamp = 1, 1 + copy * 3600 * 10**9
            out.write(trace.SerializeToString())


def repeat_samples(source: Path, path: Path) -> None:
    """Further copies of a perf.data file's samples follow its records."""
    sample, file = 9, memoryview(source.read_bytes())
    start, size = struct.unpack_from("<QQ", file, 40)
    at, end, samples = start, start + size, bytearray()
    while at < end:
        kind, length = struct.unpack_from("<I2xH", file, at)
        if kind == sample:
            samples += file[at : at + length]
        at += length
    added, head, features = (TIMES - 1) * len(samples), bytearray(file[:start]), bytearray(file[end:])
    struct.pack_into("<Q", head, 48, size + added)
    for index in range(int.from_bytes(head[72:104], "little").bit_count()):
        struct.pack_into("<Q", features, 16 * index, struct.unpack_from("<Q", features, 16 * index)[0] + added)
    with path.open("wb") as out:
        out.writelines([head, file[start:end], *[samples] * (TIMES - 1), features])


def gzip_start(file: Path) -> tuple[bytes, int]:
    """As much of a file as fills a megabyte of gzip, and how much that is."""
    packer, packed, size = zlib.compressobj(wbits=31), b"", 0
    with file.open("rb") as whole:
        while len(packed) < SMALL_BYTES and (piece := whole.read(1 << 16)):
            packed, size = packed + packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH), size + len(piece)
    return packed + packer.flush(), size


def judge_small(bench: Bench, name: str, file: Path) -> None:
    with file.open("rb") as whole:
        plain, (packed, size) = whole.read(SMALL_BYTES), gzip_start(file)
    for what, content in [("the first megabyte", plain), (f"a megabyte of gzip that holds {megabytes(size)}", packed)]:
        with tempfile.NamedTemporaryFile() as cut:
            cut.write(content)
            cut.flush()
            [ours] = bench.time([bench.proftrace, "report", cut.name], runs=SMALL_RUNS * bench.runs)
        took, limit = f"{1000 * ours.seconds:.0f} ms", f"limit: {1000 * MOST_SMALL_SECONDS:.0f} ms"
        bench.judge(f"report of {what} of {name}", took, limit, ours.seconds / MOST_SMALL_SECONDS, most=1)


def judge_growth(bench: Bench, name: str, usual: Path, tenfold: Path) -> None:
    one, ten = bench.time([bench.proftrace, "report", usual], [bench.proftrace, "report", tenfold])
    size = tenfold.stat().st_size
    work, growth = f"report of {megabytes(size)} of {name}", size / usual.stat().st_size
    time, memory = ten.seconds / one.seconds / growth, ten.peak_bytes / one.peak_bytes / growth
    bench.judge(
        f"{work}, time per byte", f"{ten.seconds:.3f} s", f"a tenth: {one.seconds:.3f} s", time, most=TIME_NOISE
    )
    peer = f"a tenth: {megabytes(one.peak_bytes)}"
    bench.judge(f"{work}, memory per byte", megabytes(ten.peak_bytes), peer, memory, most=1)


def main(bench: Bench) -> None:
    kernel = kernel_traces.recording(bench, kernel_traces.EVENT_COUNT)
    repeated: list[tuple[str, Path, Callable[[Path, Path], None]]] = [
        ("ftrace text", kernel / "trace.txt", repeat_text),
        ("Perfetto scheduler events", perfetto.scheduler_trace(bench, compact=False), repeat_bundles),
        ("compact scheduler events", perfetto.scheduler_trace(bench, compact=True), repeat_bundles),
        ("a Go build's samples", profiles.go_build_profile(bench), repeat_samples),
    ]
    others = [
        ("a trace.dat", kernel / "trace.dat"),
        ("track events", perfetto.track_event_trace(bench)),
        ("track events with CPU times", perfetto.cpu_time_trace(bench)),
        ("Chrome JSON", chrome_json.trace(bench, 20_000_000)),
    ]
    for name, file in [(name, file) for name, file, _ in repeated] + others:
        judge_small(bench, name, file)
    for name, file, repeat in repeated:
        judge_growth(bench, name, file, bench.input(f"tenfold-{file.name}", partial(repeat, file)))
    tenth = kernel_traces.recording(bench, kernel_traces.EVENT_COUNT // TIMES)
    judge_growth(bench, "trace.dat", tenth / "trace.dat", kernel / "trace.dat")
