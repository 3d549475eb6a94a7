"""Runs on a real scheduler with two worker processes, on loopback."""

import json
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import distributed
import proftrace
import pytest
from proftrace import batch

FILES = 1000
BAD = {"0013.txt": "not a profile or trace", "0500.txt": "empty"}

pytestmark = pytest.mark.filterwarnings("ignore:.* files are left out")

# Makes a worker stop for good at the start of its 100th file, so that it is killed with work done and work under way.
STALL = """
import itertools, pathlib, threading
from proftrace import batch
load, calls = batch.load, itertools.count(1)
def stalling_load(*arguments):
    if next(calls) == 100:
        pathlib.Path("stalled").touch()
        threading.Event().wait()
    return load(*arguments)
batch.load = stalling_load
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, role, *arguments):
        shared = ["--host", "127.0.0.1", "--scheduler-file", "scheduler.json", "--no-dashboard"]
        command = [sys.executable, "-m", "dask", role, *shared, "--dashboard-address", "127.0.0.1:0", *arguments]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def add_worker(self, *arguments):
        return self.start("worker", "--no-nanny", "--nthreads", "1", "--local-directory", ".", *arguments)


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    try:
        cluster.start("scheduler", "--port", "0")
        cluster.add_worker()
        with distributed.Client(scheduler_file=tmp_path / "scheduler.json", timeout=120) as cluster.client:
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def while_a_worker_is_killed(cluster, work):
    """File N holds one stack of weight N."""
    runs = cluster.folder / "runs"
    runs.mkdir()
    for number in range(1, FILES + 1):
        (runs / f"{number:04}.txt").write_text(f"main;step{number} {number}\n")
    (runs / "0013.txt").write_text("Dear reader,")
    (runs / "0500.txt").write_text("")
    victim = cluster.add_worker("--preload", STALL)
    cluster.client.wait_for_workers(2, timeout=120)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(work, runs / "*.txt")
        while not (cluster.folder / "stalled").exists():
            assert not running.done(), running.result()
            time.sleep(0.01)
        victim.kill()
        outcome = running.result()
    assert sorted([*outcome.files, *outcome.failures]) == sorted(map(str, runs.iterdir()))
    assert len(outcome.failures) == len(BAD)
    assert all(cause in outcome.failures[str(runs / name)] for name, cause in BAD.items())
    return outcome.result, [number for number in range(1, FILES + 1) if f"{number:04}.txt" not in BAD]


def test_a_query_counts_each_file_once(cluster):
    sql = "select sum(weight) as total from sample"
    table, good = while_a_worker_is_killed(cluster, lambda paths: batch.query(paths, sql, client=cluster.client))
    assert table.to_list() == [
        {"file": str(cluster.folder / f"runs/{number:04}.txt"), "total": number} for number in good
    ]


def test_a_merge_counts_each_file_once(cluster):
    merged, good = while_a_worker_is_killed(cluster, lambda paths: batch.merge(paths, client=cluster.client))
    rows = merged.query("select stack, weight, count from sample order by weight").to_list()
    assert rows == [{"stack": f"main;step{number}", "weight": number, "count": number} for number in good]


def test_a_merge_keeps_the_weights_and_counts_of_different_events(cluster):
    for number in range(80):
        event = ["cycles", "cpu-clock"][number % 2]
        sample = f"app 7 [000] 1.000000: {100 + number % 2} {event}:\n\t1234 work+0x4 (/bin/app)\n\n"
        (cluster.folder / f"{number}.perf").write_text(sample * 3)
    merged = batch.merge(cluster.folder / "*.perf").result
    rows = merged.query("select event, tid, sum(weight), sum(count) from sample group by 1, 2 order by 1").to_list()
    assert [list(row.values()) for row in rows] == [["cpu-clock", 7, 12120, 120], ["cycles", 7, 12000, 120]]
    assert (merged.info()["format"], merged.info()["samples"]) == ("perf-script", 240)


def test_a_merge_of_traces_adds_up_their_slices(cluster):
    for number in (1, 2):
        events = [{"ph": "X", "name": "draw", "pid": 1, "tid": 1, "ts": 0, "dur": 10 * number}]
        (cluster.folder / f"{number}.trace").write_text(json.dumps(events))
    merged = batch.merge(cluster.folder / "*.trace").result
    rows = merged.query("select event, function, sum(weight) as ns from sample group by 1, 2").to_list()
    assert rows == [{"event": "slices", "function": "draw", "ns": 30_000}]


def test_fsspec_paths_and_types_that_differ_between_files(cluster):
    with zipfile.ZipFile(cluster.folder / "runs.zip", "w") as archive:
        for name, value in {"a": 0.25, "b": 2**53 + 1}.items():
            archive.writestr(
                f"{name}.json", json.dumps([{"ph": "C", "name": "c", "pid": 1, "ts": 1, "args": {"v": value}}])
            )
    options = {"fo": str(cluster.folder / "runs.zip")}
    outcome = batch.query(["zip://*.json", "zip://absent"], "select value from counter", storage_options=options)
    assert outcome.result.to_arrow().to_pydict() == {
        "file": ["zip://a.json", "zip://b.json"],
        "value": [Decimal("0.25"), 2**53 + 1],
    }
    assert list(outcome.failures) == ["zip://absent"]
    with pytest.raises(proftrace.Error, match=r"all 2 files failed.*durr"):
        batch.query("zip://*.json", "select durr from slice", storage_options=options)
