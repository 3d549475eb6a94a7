"""Perfetto traces. Needs root, perf, the perfetto package from PyPI, and what tests/rig/device-rig needs."""

import random
import shutil
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

from harness import Bench, megabytes, run

RIG = Path(__file__).resolve().parents[2] / "tests/rig/device-rig"
IMAGE = Path.home() / ".cache/proftrace/rig"
LEAST_BYTES = 160_000_000

CONFIG = """
buffers { size_kb: 131072 }
write_into_file: true
file_write_period_ms: 500
data_sources { config { name: "linux.process_stats" } }
data_sources { config { name: "linux.ftrace" ftrace_config {
    ftrace_events: "sched/sched_switch"
    ftrace_events: "sched/sched_waking"
    ftrace_events: "task/task_newtask"
    ftrace_events: "task/task_rename"
    buffer_size_kb: 65536
    compact_sched { enabled: COMPACT }
} } }
"""

# Runs inside the rig. Its arguments are the config, the output and the size to reach.
RECORD = """
set -eu
trace=/data/misc/perfetto-traces/bench
pid=$(adb shell perfetto --txt -c - -o $trace --background-wait <"$1")
while [ "$(stat -c %s "$RIG_STATE/1$trace")" -lt "$3" ]; do
    [ -d "/proc/$pid" ]
    perf bench sched pipe --loop 50000
    perf bench sched messaging --pipe --thread --group 2 --nr_loops 50
done
adb shell kill -INT "$pid"
while adb shell "[ -d /proc/$pid ]"; do sleep 0.1; done
adb pull $trace "$2"
"""


def record_scheduler(path: Path, *, compact: bool) -> None:
    if not (IMAGE / ".device-rig").exists():
        shutil.rmtree(IMAGE, ignore_errors=True)
        IMAGE.parent.mkdir(parents=True, exist_ok=True)
        run([RIG, "build", IMAGE])
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(CONFIG.replace("COMPACT", str(compact).lower()))
        config.flush()
        run([RIG, "run", IMAGE, "--", "bash", "-c", RECORD, "record", config.name, path, str(LEAST_BYTES)])


def write_track_events(path: Path, *, size: int = LEAST_BYTES, cpu_times: bool = False) -> None:
    """Nested slices on 16 threads, encoded as Chrome does. Times are differences, so one block can be repeated."""
    classes = import_module("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
    head, block, dice = classes.Trace(), classes.Trace(), random.Random(1)
    for thread in range(1, 17):
        packet = head.packet.add(trusted_packet_sequence_id=thread, sequence_flags=1)
        packet.clock_snapshot.clocks.add(clock_id=6, timestamp=10**9)
        packet.clock_snapshot.clocks.add(clock_id=64, timestamp=0, is_incremental=True, unit_multiplier_ns=1000)
        packet.trace_packet_defaults.timestamp_clock_id = 64
        packet.trace_packet_defaults.track_event_defaults.track_uuid = thread
        packet.interned_data.event_categories.add(iid=1, name="work")
        packet.interned_data.debug_annotation_names.add(iid=1, name="item")
        for name in range(1, 500):
            packet.interned_data.event_names.add(iid=name, name=f"Task::Step{name}")
        track = {"uuid": thread, "thread": {"pid": 100, "tid": 100 + thread, "thread_name": f"worker {thread}"}}
        head.packet.add(trusted_packet_sequence_id=thread, track_descriptor=track)
        if cpu_times:
            packet.trace_packet_defaults.track_event_defaults.extra_counter_track_uuids.append(100 + thread)
            counter = {"type": "COUNTER_THREAD_TIME_NS", "is_incremental": True, "unit_multiplier": 1000}
            clock = {"uuid": 100 + thread, "parent_uuid": thread, "counter": counter}
            head.packet.add(trusted_packet_sequence_id=thread, track_descriptor=clock)
        depth = 0
        for step in range(4000):
            begins = depth == 0 or (depth < min(12, 3999 - step) and dice.random() < 0.5)
            depth += 1 if begins else -1
            packet = block.packet.add(trusted_packet_sequence_id=thread, sequence_flags=2, trusted_uid=1000)
            packet.timestamp = dice.randrange(1, 300)
            packet.track_event.type = 1 if begins else 2
            if cpu_times:
                # Most of Chrome's events are microseconds apart, which compresses well.
                packet.timestamp //= 64
                packet.track_event.extra_counter_values.append(packet.timestamp)
            if begins:
                packet.track_event.name_iid = dice.randrange(1, 500)
                packet.track_event.category_iids.append(1)
                if dice.random() < 0.4:
                    packet.track_event.debug_annotations.add(name_iid=1, int_value=step)
    repeated = block.SerializeToString()
    path.write_bytes(head.SerializeToString() + repeated * (size // len(repeated) + 1))


def scheduler_trace(bench: Bench, *, compact: bool) -> Path:
    return bench.input(f"{'compact-' * compact}scheduler.pftrace", partial(record_scheduler, compact=compact))


def track_event_trace(bench: Bench) -> Path:
    return bench.input("track-events.pftrace", write_track_events)


def cpu_time_trace(bench: Bench) -> Path:
    return bench.input("cpu-times.pftrace", partial(write_track_events, size=LEAST_BYTES // 10, cpu_times=True))


def main(bench: Bench) -> None:
    cases = [
        ("scheduler events", scheduler_trace(bench, compact=False), 2, 2.5),
        ("compact scheduler events", scheduler_trace(bench, compact=True), 2, 2.5),
        # No peer's time is known for these, so their limits only guard against getting slower.
        ("track events", track_event_trace(bench), 6, 5),
    ]
    for name, trace, most_time, most_memory in cases:
        size = trace.stat().st_size
        ours, md5sum = bench.time([bench.proftrace, "report", trace], ["md5sum", trace])
        work = f"report, {megabytes(size)} of Perfetto {name}"
        peer = f"md5sum: {md5sum.seconds:.3f} s"
        bench.judge(work, f"{ours.seconds:.3f} s", peer, ours.seconds / md5sum.seconds, most=most_time)
        memory = megabytes(ours.peak_bytes)
        bench.judge(f"{work}, peak RSS", memory, "the file's size", ours.peak_bytes / size, most=most_memory)
