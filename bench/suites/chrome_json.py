"""Chrome JSON, beside the time that Node takes only to parse it. Needs node."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, megabytes

PARSE = "JSON.parse(require('fs').readFileSync(process.argv[1], 'utf8'))"


def events() -> Iterator[dict[str, object]]:
    """Endless tasks on 40 threads, with nested calls, arguments, flows, async events and counters."""
    chance, time, task = random.Random(1), 9_632_390_457.0, 0
    while True:
        task += 1
        thread = chance.randrange(40)
        place = {"pid": 6000 + thread // 8, "tid": 7000 + thread}
        posted = {"src_file": f"../../base/task/source_{chance.randrange(300)}.cc", "src_func": "PostTask"}
        yield {**place, "ph": "B", "cat": "toplevel", "name": "RunTask", "ts": round(time, 3), "args": posted}
        yield {**place, "ph": "f", "bp": "e", "cat": "flow", "name": "Post", "ts": round(time, 3), "id": task - 1}
        for depth in range(chance.randrange(8)):
            args = {"data": {"frame": task, "url": f"https://example.com/{depth}.js"}} if depth % 3 == 0 else {}
            times = {"ts": round(time + depth, 3), "dur": 40 - 2 * depth, "tts": task, "tdur": 30}
            yield {**place, **times, "ph": "X", "cat": "v8", "name": f"Call{chance.randrange(2000)}", "args": args}
        later = round(time + 45, 3)
        yield {**place, "ph": "s", "cat": "flow", "name": "Post", "ts": later, "id": task}
        yield {**place, "ph": "E", "ts": later}
        if task % 10 == 0:
            yield {**place, "ph": "C", "name": "Heap", "ts": later, "args": {"used": chance.randrange(10**9)}}
            for phase, at in ("b", round(time, 3)), ("e", later):
                yield {**place, "ph": phase, "cat": "net", "name": "Request", "ts": at, "id": hex(task)}
        time += 50 + chance.random()


def trace(bench: Bench, size: int) -> Path:
    def write(path: Path) -> None:
        with path.open("w") as out:
            written = out.write('{"traceEvents":[')
            for event in events():
                written += out.write(json.dumps(event, separators=(",", ":")))
                if written >= size:
                    break
                out.write(",\n")
            out.write("]}")

    return bench.input(f"generated-{size}.json", write)


def main(bench: Bench) -> None:
    for size in 20_000_000, 200_000_000:
        path = trace(bench, size)
        work = f"report of {megabytes(size)} of generated Chrome JSON"
        ours, theirs = bench.race(work, ["report", path], "JSON.parse in Node", ["node", "-e", PARSE, path], 2)
        memory = ours.peak_bytes / theirs.peak_bytes
        bench.judge("its peak memory", megabytes(ours.peak_bytes), megabytes(theirs.peak_bytes), memory, most=1)
