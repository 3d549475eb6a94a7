import html
import json
import os
import pty
import select
import signal
import subprocess
import sys
import threading
from decimal import Decimal

import polars
import proftrace
import pyarrow.parquet
import pytest

COMMAND = [sys.executable, "-m", "proftrace"]
BUSY = (
    "select name, sum(dur) as ns from sched join thread using (utid) where utid != 0 and dur > 0 group by 1 order by 2"
)
ENDLESS = "select max(value) from range(9000000000000000000)"


def test_every_library_gets_the_same_rows(recording):
    result = recording.query(BUSY)
    expected = {"name": ["_$worker$", "my app"], "ns": [2 * 10**9, 7 * 10**9]}
    assert result.to_arrow().to_pydict() == expected
    assert result.to_pandas().to_dict("list") == expected
    assert result.to_polars().to_dict(as_series=False) == expected
    assert (len(result), result.column_names) == (2, ["name", "ns"])


def test_every_table_converts_and_outlives_its_recording(trace_path):
    recording = proftrace.open(trace_path.read_bytes())
    tables = {name: recording.table(name) for name in recording.tables}
    del recording
    assert all(len(table.to_pandas()) == len(table.to_polars()) == len(table) for table in tables.values())
    assert tables["sched_wakeup"].to_list()[0]["ts"] == 104_500_000_000


def test_changing_a_frame_leaves_the_recording_alone(recording):
    frame = recording.table("slice").to_pandas()
    frame.loc[0, "ts"] = 0
    assert recording.table("slice").to_list()[0]["ts"] == 101 * 10**9


def test_numbers_stay_exact():
    values = [-5, 0, 0.25, 2**53 + 1]
    events = [{"ph": "C", "name": "c", "pid": 1, "ts": time, "args": {"v": value}} for time, value in enumerate(values)]
    counters = proftrace.open(json.dumps(events).encode()).table("counter")
    exact = [Decimal(value) for value in values]
    assert list(counters.to_pandas()["value"]) == counters.to_polars()["value"].to_list() == exact
    assert counters.to_pandas()["int_value"].dropna().tolist() == [-5, 0, 2**53 + 1]


def test_failures_name_their_cause(recording, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        proftrace.open(tmp_path / "absent")
    with pytest.raises(proftrace.FormatError, match="not a profile or trace"):
        proftrace.open(b"Dear reader,")
    with pytest.raises(proftrace.QueryError, match=r"select durr from slice\n +\^{4}$"):
        recording.query("select durr from slice")
    with pytest.raises(proftrace.QueryError, match="no table"):
        recording.table('slice" --')


def test_damage_is_a_warning():
    with pytest.warns(proftrace.DamageWarning):
        recording = proftrace.open(b'[{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1},{"ph":"X","na')
    assert recording.info()["slices"] == 1


def test_other_threads_run_during_a_query_and_a_signal_stops_it(recording):
    # A job that a shell starts in the background ignores the signal, and the query would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        recording.query(ENDLESS)
    assert len(recording.query(BUSY)) == 2


def test_a_notebook_shows_a_flame_graph_and_no_markup_from_the_file():
    recording = proftrace.open(b"main;<img/src=x>&draw 4\n")
    page = recording._repr_html_()
    assert "folded" in page and "&lt;img/src=x&gt;&amp;draw" in html.unescape(page)
    assert "<img" not in page + html.unescape(page) + recording.table("sample")._repr_html_()


def test_parquet_reads_back(recording, trace_path, tmp_path):
    subprocess.run([*COMMAND, "export", trace_path, "--to", "parquet", "-o", tmp_path], check=True)
    assert sorted(path.stem for path in tmp_path.iterdir()) == sorted(recording.tables)
    for name in recording.tables:
        assert pyarrow.parquet.read_table(tmp_path / f"{name}.parquet").to_pylist() == recording.table(name).to_list()
    assert polars.read_parquet(tmp_path / "my_event.parquet")["big"].to_list() == [2**53 + 1]


def test_parquet_keeps_the_order_of_rows_across_row_groups(tmp_path):
    stacks = "".join(f"root{stack};{'f;' * 998}leaf 1\n" for stack in range(1100))
    subprocess.run([*COMMAND, "export", "-", "--to", "parquet", "-o", tmp_path], input=stacks.encode(), check=True)
    frames = pyarrow.parquet.ParquetFile(tmp_path / "stack_frame.parquet")
    assert frames.num_row_groups == 2
    assert frames.read(["depth"])["depth"].to_pylist() == list(range(1000)) * 1100


def test_the_prompt_survives_errors_and_ctrl_c_and_keeps_a_history(trace_path, tmp_path):
    def converse(*turns):
        process, terminal = pty.fork()
        if process == 0:
            environment = os.environ | {"XDG_STATE_HOME": str(tmp_path), "TERM": "xterm"}
            os.execve(sys.executable, [*COMMAND, "query", str(trace_path)], environment)
        try:
            for keys, *answers in [("", "sql> "), *turns]:
                os.write(terminal, keys.encode())
                shown = b""
                for answer in answers:
                    while answer.encode() not in shown:
                        assert select.select([terminal], [], [], 60)[0], shown
                        shown += os.read(terminal, 4096)
                    shown = shown.partition(answer.encode())[2]
        finally:
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)
            os.close(terminal)

    converse(
        ("select durr from slice;\r", "not found", "sql> "),
        (".limit 0\r", "\n", "sql> "),
        (".format csv\r", "\n", "sql> "),
        ("select value + 70000 from range(9000000000000000000);\r", "70001"),
        ("\x03", "stopped", "sql> "),
        ("select 111 *\r", "...> "),
        ("3;\r", "333", "sql> "),
    )
    converse(("\x1b[A\r", "333"))
