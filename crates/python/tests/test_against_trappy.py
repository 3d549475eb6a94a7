"""Holds the frames against those of the real TRAPpy, cell by cell. Each allowance is a difference in the manual."""

import json
import os
import re
import subprocess
from pathlib import Path

import pandas
import pytest
from proftrace import trappy

pytestmark = pytest.mark.corpus

# TRAPpy fails on three more traces of these folders, and skips the system calls that linux-syscalls.txt starts with.
TRACES = {
    "ftrace-text/android-2012-escaped.txt": "SysTrace",
    "ftrace-text/android-atrace-tgid.txt": "SysTrace",
    "ftrace-text/android-html-fragment.txt": "SysTrace",
    "ftrace-text/android-missing-tgids.txt": "SysTrace",
    "ftrace-text/openharmony-bytrace.txt": "SysTrace",
    "ftrace-text/trace-cmd-funcgraph.txt": "FTrace",
    "ftrace-text/trace-cmd-raw-sched.txt": "FTrace",
    "ftrace-text/trace-cmd-thermal.txt": "FTrace",
    "systrace-html/legacy-plain-lines.html": "SysTrace",
    "systrace-html/trace-data-script.html": "SysTrace",
    "trace-dat/v6-32bit-thermal.dat": "FTrace",
    "trace-dat/v6-64bit-sched-load.dat": "FTrace",
    "trace-dat/v6-64bit-sched.dat": "FTrace",
    "trace-dat/v6-i686-sched.dat": "FTrace",
    "trace-dat/v7-plain-converted.dat": "FTrace",
    "trace-dat/v7-zstd-converted.dat": "FTrace",
}
MORE_EVENTS = ["sched_blocked_reason", "cpu_frequency_devlib"]
PAGE = b'<!-- BEGIN TRACE -->\n  <script class="trace-data" type="application/text">\n%s\n  </script>\n'


def expected_row(theirs, ours):
    """Their row, with the documented differences applied."""
    row = {name: value for name, value in theirs.items() if pandas.notna(value)}
    for name, value in row.items():
        if isinstance(value, str):
            row[name] = value = value.removesuffix("\\n\\")
            if isinstance(ours.get(name), int) and value.isdigit():
                row[name] = int(value)
    if re.fullmatch(r"<(\.\.\.|\d+)>", row["__comm"]):
        row["__comm"] = ours["__comm"]
    if "string" in row:
        row["string"] = re.match(r"(\w+: +)*", ours["string"])[0] + row["string"]
    if "caller" in row:
        row["caller"] = row["caller"].partition("+")[0]
    if row.get("event") == "B" and "data" in row:
        row["func"] += "|" + row.pop("data")
    if row.get("event") == "E" and "pid" in ours:
        row.setdefault("pid", ours["pid"])
    return row | {"Time": pytest.approx(row["Time"], abs=1e-9)}


@pytest.mark.parametrize(("name", "kind"), TRACES.items())
def test_frames_match(name, kind, tmp_path):
    source = Path(os.environ["PROFTRACE_SHARED"], "corpus", name)
    needs_page = kind == "SysTrace" and source.suffix == ".txt"
    path = tmp_path / ("trace.html" if needs_page else source.name)
    path.write_bytes(PAGE % source.read_bytes() if needs_page else source.read_bytes())
    command = [os.environ["TRAPPY_PYTHON"], Path(__file__).with_name("real_trappy.py"), kind, path, *MORE_EVENTS]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    ours = getattr(trappy, kind)(path, events=MORE_EVENTS)

    assert (ours.basetime, ours.get_duration()) == pytest.approx((theirs["basetime"], theirs["duration"]), abs=1e-9)
    filled = {table for table in ours.get_filters() if not getattr(ours, table).data_frame.empty}
    # TRAPpy misses markers that are printed under another name.
    assert theirs["tables"] and filled - {"tracing_mark_write"} <= set(theirs["tables"])
    for table, columns in theirs["tables"].items():
        frame = getattr(ours, table).data_frame.reset_index()
        assert set(frame) == set(columns), table
        for found, values in zip(frame.to_dict("records"), zip(*columns.values(), strict=True), strict=True):
            found = {column: value for column, value in found.items() if pandas.notna(value)}
            expected = expected_row(dict(zip(columns, values, strict=True)), found)
            if source.name == "v6-64bit-sched.dat":
                # Some of its messages take several lines.
                expected["__line"] = found["__line"]
            assert found == expected, table
