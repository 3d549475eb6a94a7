"""`report` on kernel traces as text and as trace.dat. Needs root, `unshare` and trace-cmd.

The traces are recorded in a tracefs instance of their own, mounted in a private namespace, so that the machine's other
tracing is left alone. For the same reason the trace.dat is put together here: `trace-cmd extract` changes sysctls.
"""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Bench, megabytes, run

EVENTS = ("sched/sched_switch", "sched/sched_waking", "sched/sched_wakeup", "task", "raw_syscalls")
EVENT_COUNT = 2_800_000
BUFFER_BYTES_PER_EVENT = 64
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")


def exchange_messages(marker: Path, rounds: int) -> None:
    """Pass a byte back and forth between two processes, with a slice around every twenty exchanges."""
    (there_out, there_in), (back_out, back_in) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        os.close(there_in)
        while os.read(there_out, 1):
            os.write(back_in, b"x")
        os._exit(0)
    with marker.open("wb", buffering=0) as markers:
        for index in range(rounds):
            markers.write(f"B|{os.getpid()}|round {index % 50}".encode())
            for _ in range(20):
                os.write(there_in, b"x")
                os.read(back_out, 1)
            markers.write(b"E")
    for descriptor in (there_in, there_out, back_in, back_out):
        os.close(descriptor)
    os.waitpid(child, 0)


def drain(pipe: Path) -> bytes:
    """Take all pages out of one CPU's buffer."""
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pages:
        return b"".join(iter(lambda: pages.read(PAGE_SIZE) or b"", b""))


def write_trace_dat(tracefs: Path, cpus: list[Path], output: Path) -> None:
    """Write version 6, as `man trace-cmd.dat.v6` describes it, without kernel symbols."""

    def sized(content: bytes, code: str = "Q") -> bytes:
        return struct.pack(f"<{code}", len(content)) + content

    def formats(system: str) -> bytes:
        files = sorted((tracefs / "events" / system).glob("*/format"))
        return struct.pack("<I", len(files)) + b"".join(sized(file.read_bytes()) for file in files)

    systems = sorted({event.split("/")[0] for event in EVENTS})
    head = b"\x17\x08\x44tracing6\0" + struct.pack("<BBI", 0, struct.calcsize("l"), PAGE_SIZE)
    for name in ("header_page", "header_event"):
        head += name.encode() + b"\0" + sized((tracefs / "events" / name).read_bytes())
    head += formats("ftrace") + struct.pack("<I", len(systems))
    head += b"".join(system.encode() + b"\0" + formats(system) for system in systems)
    head += sized(b"", "I") + sized(b"", "I") + sized((tracefs / "saved_cmdlines").read_bytes())
    head += struct.pack("<I", len(cpus)) + b"flyrecord\0"
    data = [drain(cpu / "trace_pipe_raw") for cpu in cpus]
    offset = start = (len(head) + 16 * len(cpus)) // PAGE_SIZE * PAGE_SIZE + PAGE_SIZE
    for pages in data:
        head += struct.pack("<QQ", offset, len(pages))
        offset += len(pages)
    with output.open("wb") as file:
        file.writelines([head.ljust(start, b"\0"), *data])


def record(folder: Path, event_count: int) -> None:
    """Record one trace as `trace.txt` and `trace.dat`. It must run in a mount namespace of its own."""
    tracefs = Path(tempfile.mkdtemp())
    run(["mount", "-t", "tracefs", "nodev", tracefs])
    instance = tracefs / "instances" / f"proftrace-bench-{os.getpid()}"
    instance.mkdir()
    try:
        cpus = [instance / "per_cpu" / f"cpu{cpu}" for cpu in range(os.cpu_count() or 1)]
        # The workload stays on two CPUs, so only their buffers have to be large.
        busy = sorted(os.sched_getaffinity(0))[:2]
        os.sched_setaffinity(0, busy)
        (instance / "tracing_on").write_text("0")
        (instance / "tracing_cpumask").write_text(f"{sum(1 << cpu for cpu in busy):x}")
        for cpu in busy:
            (cpus[cpu] / "buffer_size_kb").write_text(str(event_count * BUFFER_BYTES_PER_EVENT // 1024))
        for event in EVENTS:
            (instance / "events" / event / "enable").write_text("1")
        (instance / "tracing_on").write_text("1")
        stats = [cpus[cpu] / "stats" for cpu in busy]
        while sum(int(re.findall(r"\d+", file.read_text())[0]) for file in stats) < event_count:
            exchange_messages(instance / "trace_marker", 100)
        (instance / "tracing_on").write_text("0")
        folder.mkdir()
        with (instance / "trace").open("rb") as text, (folder / "trace.txt").open("wb") as copy:
            shutil.copyfileobj(text, copy)
        write_trace_dat(tracefs, cpus, folder / "trace.dat")
    finally:
        instance.rmdir()
        run(["umount", tracefs])
        tracefs.rmdir()


def recording(bench: Bench, event_count: int) -> Path:
    def make(folder: Path) -> None:
        command = ["unshare", "--mount", sys.executable, __file__, str(folder), str(event_count)]
        run(command, PYTHONPATH=str(Path(__file__).parent.parent))

    return bench.input(f"kernel-trace-{event_count}", make)


def check_forms_agree(bench: Bench, dat: Path) -> None:
    """A fast wrong answer is worth nothing: the report must be that of trace-cmd's text."""
    with tempfile.NamedTemporaryFile(dir=bench.work) as text:
        subprocess.run(["trace-cmd", "report", "-t", dat], stdout=text, check=True)
        reports = [json.loads(run([bench.proftrace, "report", "--json", file])) for file in (dat, text.name)]
    for section in ("cpus", "threads", "wakeup_latency", "slices", "kernel_events"):
        if reports[0]["trace"][section] != reports[1]["trace"][section]:
            sys.exit(f"{dat} and trace-cmd's text of it differ in {section}")


def main(bench: Bench) -> None:
    large, small = recording(bench, EVENT_COUNT), recording(bench, EVENT_COUNT // 10)
    check_forms_agree(bench, small / "trace.dat")

    text = large / "trace.txt"
    size = text.stat().st_size
    ours, md5sum = bench.time([bench.proftrace, "report", text], ["md5sum", text])
    work = f"report on {megabytes(size)} of ftrace text"
    bench.judge(
        work, f"{ours.seconds:.3f} s", f"md5sum: {md5sum.seconds:.3f} s", ours.seconds / md5sum.seconds, most=1.5
    )
    bench.judge(f"{work}, peak memory", megabytes(ours.peak_bytes), "the file", ours.peak_bytes / size, most=1.5)

    dat = large / "trace.dat"
    work = f"report on {megabytes(dat.stat().st_size)} of trace.dat"
    bench.race(work, ["report", dat], "trace-cmd report", ["trace-cmd", "report", dat], least=10)


if __name__ == "__main__":
    record(Path(sys.argv[1]), int(sys.argv[2]))
