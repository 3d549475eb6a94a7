import pickle
import subprocess
import sys

import pandas
import pytest
from proftrace import trappy

HEADER = ["__comm", "__pid", "__cpu", "__line"]


def fields(table):
    frame = table.data_frame.drop(columns=HEADER)
    return [{name: value for name, value in row.items() if pandas.notna(value)} for row in frame.to_dict("records")]


def test_frames_have_trappys_shape(trace_path):
    trace = trappy.FTrace(trace_path, name="run")
    frame = trace.sched_switch.data_frame
    assert (frame.index.name, list(frame.index)) == ("Time", pytest.approx([0, 3, 5, 6, 9]))
    assert list(frame.iloc[1].items()) == [
        *zip(HEADER, ["my app", 10, 0, 8], strict=True),
        *{"prev_comm": "my app", "prev_pid": 10, "prev_prio": 120, "prev_state": "S"}.items(),
        *{"next_comm": "_$worker$", "next_pid": 20, "next_prio": 100}.items(),
    ]
    assert frame["__comm"].iloc[0] == "<idle>"
    assert (trace.name, trace.basetime, trace.endtime, trace._cpus, trace.get_duration()) == ("run", 100, 110, 4, 10)
    assert trace.thermal.data_frame.empty
    assert trace.get_filters("^sched_wake") == ["sched_wakeup", "sched_wakeup_new"]
    frame.iloc[0, 1] = 99
    assert trace.sched_switch.data_frame["__pid"].iloc[0] == 99
    assert pickle.loads(pickle.dumps(frame)).equals(frame)


def test_special_parsers(trace_path):
    trace = trappy.FTrace(trace_path)
    assert fields(trace.cpu_frequency) == [{"frequency": 500_000, "cpu": 0}, {"frequency": 2_000_000, "cpu": 0}]
    assert list(trace.cpu_idle.data_frame["state"]) == [1, -1, 0]
    assert fields(trace.sched_wakeup)[0]["target_cpu"] == 2
    assert fields(trace.clock_set_rate) == [{"clk_name": "gpu_clk", "rate": 300, "cpu_id": 0}]
    assert fields(trace.ext4_da_write_begin) == [{"dev": "8,13", "inode": 1000, "pos": 0, "len": 11, "flags": 0}]
    assert fields(trace.f2fs_sync_file_exit) == [
        {"dev": "(259,8)", "inode": 71, "checkpoint": "needed", "datasync": 1, "ret": 0}
    ]
    arguments = {f"arg{index}": value for index, value in enumerate([3, 255, 16, 0, 0, 2**64 - 100])}
    assert fields(trace.sys_enter) == [{"nr": 63, **arguments}]
    assert fields(trace.sys_exit) == [{"nr": 63, "ret": -11}]
    power = trace.cpu_in_power.data_frame
    assert power[["load0", "load1", "load2"]].to_numpy().tolist() == [[1, 2, 0], [4, 5, 6]]
    assert list(power["cpus"]) == ["00000000,00000006", "00000000,00000039"]


def test_markers(trace_path):
    assert fields(trappy.SysTrace(trace_path, events="my_event").tracing_mark_write) == [
        {"event": "B", "pid": 10, "func": "draw|frame 1"},
        {"event": "C", "pid": 10, "func": "queue", "data": "-5"},
        {"string": "Hello, cpu_idle function"},
        {"event": "E", "pid": 10},
    ]
    assert fields(trappy.FTrace(trace_path).tracing_mark_write)[3] == {"string": "my_event: a=1 b=two words"}


def test_dynamic_events_come_from_the_kernel_and_from_messages(trace_path):
    parser = trappy.register_dynamic_ftrace("LateOne", "late_event:", pivot="cpu")
    try:
        trace = trappy.FTrace(trace_path, scope="sched", events=["my_event", "thermal_temperature"])
    finally:
        trappy.unregister_ftrace_parser(parser)
    assert fields(trace.my_event) == [{"a": 1, "b": "two words"}, {"a": -11, "big": 2**53 + 1}]
    assert (fields(trace.late_one), trace.late_one.pivot) == ([{"cpu": 1}], "cpu")
    assert hasattr(trace, "thermal") and not hasattr(trace, "cpu_in_power")
    assert not hasattr(trappy.FTrace(trace_path), "late_one")
    assert trappy.FTrace(trace_path, scope="custom", events="cpu_idle").get_filters() == ["cpu_idle"]


@pytest.mark.parametrize(
    ("arguments", "times"),
    [
        ({"window": (3, 5)}, [3, 5]),
        ({"window": (3, 5), "normalize_time": False}, [103, 105]),
        ({"abs_window": (105, None)}, [5, 6, 9]),
        ({"window": (1, 9), "abs_window": (104, 106)}, [5, 6]),
        ({"window": (0, 0)}, [0]),
        ({"window": (6, 2)}, []),
        ({"window": (9, float("inf"))}, [9]),
    ],
)
def test_windows_intersect_and_include_their_ends(trace_path, arguments, times):
    assert list(trappy.FTrace(trace_path, **arguments).sched_switch.data_frame.index) == pytest.approx(times)


def test_times_are_unique_and_a_late_line_keeps_its_time(tmp_path):
    lines = [f"a-1 [000] {time}.000000: step: n={index}\n" for index, time in enumerate([10, 12, 11, 12])]
    (tmp_path / "trace.txt").write_text("".join(lines))
    trace = trappy.FTrace(tmp_path, normalize_time=False, events="step")
    frame = trace.step.data_frame
    assert list(frame["n"]) == [0, 2, 1, 3]
    assert frame.index.is_unique and list(frame.index) == pytest.approx([10, 11, 12, 12], abs=1e-12)
    assert [path.name for path in tmp_path.iterdir()] == ["trace.txt"]


def test_callbacks_follow_the_order_of_the_trace(trace_path):
    trace, seen = trappy.FTrace(trace_path), []
    trace.add_parsed_event("mine", pandas.DataFrame({"__line": [-1]}, index=[3.5]))
    trace.apply_callbacks(dict.fromkeys(["cpu_idle", "cpu_frequency", "mine"], lambda row: seen.append(row["__line"])))
    assert seen == [1, 2, -1, 9, 12, 24]


def test_a_perfetto_trace_gives_the_same_frames(trace_path, tmp_path):
    converted = tmp_path / "trace.pftrace"
    subprocess.run(
        [sys.executable, "-m", "proftrace", "export", trace_path, "--to", "perfetto", "-o", converted], check=True
    )
    text, binary = trappy.SysTrace(trace_path), trappy.SysTrace(converted)
    for name in ("sched_switch", "cpu_frequency", "cpu_idle", "tracing_mark_write"):
        expected, found = (getattr(trace, name).data_frame for trace in (text, binary))
        same = expected.columns.difference(["__line", "prev_state"])
        pandas.testing.assert_frame_equal(found[same], expected[same])
