"""The usual plots of a system trace, drawn with matplotlib. Each takes a `Recording` or a TRAPpy-style trace."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
import pandas
from matplotlib import colormaps, pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from ._recording import Recording
from .trappy import BareTrace, FTrace

__all__ = ["frequency_residency", "idle_residency", "latencies", "latency", "residency", "signal", "tasks"]

WIDTH = 10
_NAMED_TASKS = 9
_MOST_BARS = 10_000
_STEPS = 1000
_LEGEND_ROWS = 15
_OTHER_COLOR = (0.8, 0.8, 0.8)
_COUNTERS = {"frequency": "cpufreq", "idle": "cpuidle"}

Task = str | int
"""A thread's name or number."""


@dataclass(frozen=True)
class _View:
    """A recording with a window of it, in nanoseconds."""

    recording: Recording
    origin: int
    first: int
    last: int

    @staticmethod
    def of(trace: Recording | FTrace) -> _View:
        recording = trace if isinstance(trace, Recording) else trace.recording
        start, end = recording.query("select trace_start(), trace_end()").to_list()[0].values()
        if start is None:
            raise ValueError(f"{recording.name} has no times")
        if isinstance(trace, Recording):
            return _View(recording, start, start, end)
        return _View(recording, trace._origin, max(start, trace._first), min(end, trace._last))

    def query(self, sql: str, needs: str) -> pandas.DataFrame:
        """The SQL can use the one-row table `shown`, which is the window."""
        shown = f"with shown as (select {self.first} as ts, {self.last - self.first} as dur)"
        frame = self.recording.query(f"{shown} {sql}").to_pandas()
        if frame.empty:
            raise ValueError(f"{self.recording.name} has no {needs} to show")
        return frame


def signal(
    trace: Recording | BareTrace,
    name: str,
    *,
    pivot: str | None = None,
    filters: Mapping[str, object] | None = None,
    axes: Axes | None = None,
) -> Axes:
    """Plot `table:column` over time, with a line for each value of the column `pivot`.

    `filters` keeps the rows in which a column has a value, or one of a list of values. In a `Recording`, a name
    without a colon is a counter.
    """
    table, _, column = name.rpartition(":")
    if isinstance(trace, BareTrace):
        frame, pivot = getattr(trace, table).data_frame, pivot or getattr(trace, table).pivot
    else:
        view = _View.of(trace)
        if table in trace.tables:
            frame = trace.table(table).to_pandas()
        else:
            frame, column = _counter(view, name), "value"
            pivot = pivot or ("cpu" if frame["cpu"].notna().all() else "track")
        frame = frame.set_index((frame["ts"] - view.origin) / 1e9).sort_index(kind="stable")
    for key, wanted in (filters or {}).items() if not frame.empty else ():
        frame = frame[frame[key].isin(wanted if isinstance(wanted, list | tuple | set) else [wanted])]
    if frame.empty:
        raise ValueError(f"there are no rows of {name} to show")
    axes = _axes(axes, "seconds", name)
    for value, rows in frame.groupby(pivot) if pivot else [("", frame)]:
        label = " ".join(
            filter(None, [trace.name if isinstance(trace, BareTrace) else "", pivot and f"{pivot} {value}"])
        )
        axes.step(rows.index, rows[column].astype(float), where="post", label=label or name)
    _legend(axes, axes.lines)
    return axes


def _counter(view: _View, name: str) -> pandas.DataFrame:
    quoted = name.replace("'", "''")
    sql = f"""
        select ts, value, c.cpu, track_id as track
        from counter join counter_track t on t.id = track_id left join cpu_counter_track c on c.id = track_id
        where t.name = '{quoted}'"""
    return view.query(sql, f"table or counter {name}")


def tasks(trace: Recording | FTrace, *, only: Sequence[Task] = (), axes: Axes | None = None) -> Axes:
    """Plot which task runs on each CPU. The busiest have colors of their own.

    With over 10,000 runs, each thousandth of the time shows how the tasks shared it.
    """
    view = _View.of(trace)
    sql = "select ts, dur, cpu, utid, tid, name from span_join(sched, shown) join thread using (utid) where not is_idle"
    runs = _of_tasks(view.query(sql, "scheduling events"), only)
    busiest = runs.groupby("utid")["dur"].sum().nlargest(_NAMED_TASKS).index
    colors: list[Any] = [colormaps["tab10"](index) for index in range(10) if index != 7]  # The eighth is grey.
    axes = _axes(axes, "seconds", "CPU")
    runs = runs.assign(left=(runs["ts"] - view.origin) / 1e9, width=runs["dur"] / 1e9)
    groups = [runs[~runs["utid"].isin(busiest)], *(runs[runs["utid"] == utid] for utid in busiest)]
    colored = [(rows, color) for rows, color in zip(groups, [_OTHER_COLOR, *colors], strict=False) if not rows.empty]
    if len(runs) <= _MOST_BARS:
        _draw_runs(axes, colored)
    else:
        _draw_shares(
            axes, colored, numpy.linspace(runs["left"].min(), (runs["left"] + runs["width"]).max(), _STEPS + 1)
        )
    handles = []
    for rows, color in colored:
        label = "others" if color is _OTHER_COLOR else f"{rows['name'].iloc[0]} ({rows['tid'].iloc[0]})"
        handles.append(Patch(color=color, label=label))
    axes.autoscale_view()
    axes.set_yticks(sorted(runs["cpu"].unique()))
    axes.invert_yaxis()
    _legend(axes, handles)
    return axes


def _draw_runs(axes: Axes, colored: list[tuple[pandas.DataFrame, Any]]) -> None:
    for rows, color in colored:
        left, width, cpu = (rows[name].to_numpy() for name in ["left", "width", "cpu"])
        right = left + width
        corners: Any = numpy.array([[left, cpu - 0.4], [left, cpu + 0.4], [right, cpu + 0.4], [right, cpu - 0.4]])
        axes.add_collection(PolyCollection(corners.transpose(2, 0, 1), facecolors=[color], linewidths=0))


def _draw_shares(axes: Axes, colored: list[tuple[pandas.DataFrame, Any]], edges: Any) -> None:
    """Stacks the share of each step that each color ran, up from the foot of its CPU's bar."""
    tops: dict[Any, Any] = {}
    for rows, color in colored:
        outlines = []
        for cpu, runs in rows[["cpu", "left", "width"]].sort_values("left", kind="stable").groupby("cpu"):
            left, width = runs["left"].to_numpy(), runs["width"].to_numpy()
            ran = width.cumsum()
            ran_by_edge = numpy.interp(
                edges, numpy.ravel([left, left + width], "F"), numpy.ravel([ran - width, ran], "F")
            )
            foot = tops.get(cpu, numpy.full(_STEPS, runs["cpu"].iloc[0] + 0.4))
            tops[cpu] = foot - 0.8 * numpy.diff(ran_by_edge) / numpy.diff(edges)
            across = edges.repeat(2)[1:-1]
            outlines.append(numpy.c_[numpy.r_[across, across[::-1]], numpy.r_[tops[cpu], foot[::-1]].repeat(2)])
        axes.add_collection(PolyCollection(outlines, facecolors=[color], linewidths=0, snap=False))


def residency(trace: Recording | FTrace, of: str, *, active: bool = False) -> pandas.DataFrame:
    """The seconds that each CPU (a row) spent at each `"frequency"` in kHz or in each `"idle"` state (a column).

    State -1 is not idle. The time before a CPU's first event is unknown, and left out. With `active`, only the time
    during which a task ran counts.
    """
    if of not in _COUNTERS:
        raise ValueError(f"expected one of {', '.join(_COUNTERS)}")
    busy = "(select ts, dur, cpu from span_join(sched, shown) join thread using (utid) where not is_idle), cpu"
    sql = f""", levels as (
            select ts, coalesce(lead(ts) over (partition by track_id order by ts, counter.id) - ts, -1) as dur,
                cpu, int_value as level
            from counter join cpu_counter_track t on t.id = track_id where name = '{_COUNTERS[of]}')
        select cpu, level, sum(dur) / 1e9 as seconds from span_join(levels, {busy if active else "shown"})
        group by cpu, level having sum(dur) > 0"""
    rows = _View.of(trace).query(sql, f"cpu_{of} events")
    return rows.pivot(index="cpu", columns="level", values="seconds").fillna(0).rename_axis(columns=of)


def frequency_residency(trace: Recording | FTrace, *, active: bool = False, axes: Axes | None = None) -> Axes:
    """Plot the time that each CPU spent at each frequency."""
    seconds = residency(trace, "frequency", active=active)
    return _stacked_bars(seconds, [f"{int(level) / 1000:g} MHz" for level in seconds.columns], axes)


def idle_residency(trace: Recording | FTrace, *, axes: Axes | None = None) -> Axes:
    """Plot the time that each CPU spent in each idle state."""
    seconds = residency(trace, "idle")
    return _stacked_bars(seconds, ["active" if int(it) < 0 else f"state {it}" for it in seconds.columns], axes)


def _stacked_bars(seconds: pandas.DataFrame, labels: list[str], axes: Axes | None) -> Axes:
    axes = _axes(axes, "seconds", "CPU")
    starts = seconds.cumsum(axis="columns") - seconds
    for level, label, shade in zip(seconds.columns, labels, numpy.linspace(0, 1, len(labels)), strict=True):
        axes.barh(seconds.index, seconds[level], left=starts[level], label=label, color=colormaps["viridis"](shade))
    axes.set_yticks(list(seconds.index))
    axes.invert_yaxis()
    _legend(axes, axes.containers)
    return axes


def latencies(trace: Recording | FTrace, *, only: Sequence[Task] = ()) -> pandas.DataFrame:
    """Each finished wait for a CPU: `ts` and `dur` in nanoseconds, the thread, and the `cause`."""
    view = _View.of(trace)
    sql = f"""
        select ts, dur, utid, tid, name, iif(woken, 'wake-up', 'preemption') as cause
        from thread_state join thread using (utid)
        where state in ('R', 'R+') and end_state = 'Running' and ts between {view.first} and {view.last} order by ts"""
    return _of_tasks(view.query(sql, "waits for a CPU"), only)


def latency(
    trace: Recording | FTrace, *, only: Sequence[Task] = (), cumulative: bool = False, axes: Axes | None = None
) -> Axes:
    """Plot how long tasks waited for a CPU: a histogram, or the share of waits up to each length."""
    waits = latencies(trace, only=only)
    # The scale is logarithmic, and text traces round short waits to nothing.
    shortest = waits["dur"][waits["dur"] > 0].min() if waits["dur"].any() else 1
    waits["ms"] = waits["dur"].clip(lower=shortest) / 1e6
    bins = numpy.geomspace(waits["ms"].min() * 0.9, waits["ms"].max() * 1.1, 50).tolist()
    axes = _axes(axes, "milliseconds of waiting", "share of waits" if cumulative else "waits")
    for cause, rows in waits.groupby("cause"):
        if cumulative:
            axes.step(numpy.sort(rows["ms"]), numpy.arange(1, len(rows) + 1) / len(rows), where="post", label=cause)
        else:
            axes.hist(rows["ms"], bins=bins, histtype="step", label=str(cause))
    axes.set_xscale("log")
    _legend(axes, axes.get_legend_handles_labels()[0])
    return axes


def _of_tasks(rows: pandas.DataFrame, only: Sequence[Task]) -> pandas.DataFrame:
    wanted = [only] if isinstance(only, str) else only
    matches = [rows["name" if isinstance(task, str) else "tid"].isin([task]) for task in wanted]
    for task, match in zip(wanted, matches, strict=True):
        if not match.any():
            raise ValueError(f"there is nothing to show of the task {task!r}")
    return rows[numpy.any(matches, axis=0)].reset_index(drop=True) if wanted else rows


def _axes(axes: Axes | None, across: str, up: str) -> Axes:
    axes = axes or pyplot.subplots(figsize=(WIDTH, 4), layout="constrained")[1]
    axes.set_xlabel(across)
    axes.set_ylabel(up, parse_math=False)
    return axes


def _legend(axes: Axes, handles: Sequence[Artist] | Sequence[Any]) -> None:
    columns = math.ceil(len(handles) / _LEGEND_ROWS)
    style: dict[str, Any] = {"fontsize": "small", "columnspacing": 1, "handlelength": 1} if columns > 1 else {}
    legend = axes.legend(handles, [" "] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, **style)
    # Set this way, a name with dollar signs or a leading underscore is shown as it is.
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), parse_math=False)
