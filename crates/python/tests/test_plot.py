import io

import proftrace
import pytest
from matplotlib import pyplot
from proftrace import plot, trappy


@pytest.fixture(autouse=True)
def figures_render():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), format="png")
    pyplot.close("all")


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_a_signal_is_the_same_from_a_frame_a_table_and_a_counter(recording, trace_path):
    sources = [
        (trappy.FTrace(trace_path), "cpu_frequency:frequency"),
        (recording, "cpu_frequency:state"),
        (recording, "cpufreq"),
    ]
    for trace, name in sources:
        [line] = plot.signal(trace, name).lines
        assert line.get_xydata().round(6).tolist() == [[0, 500_000], [4, 2_000_000]]
    figure = trappy.LinePlot(
        trappy.FTrace(trace_path, "run"), signals=["cpu_idle:state"], filters={"cpu_id": [1]}
    ).view()
    assert (legend(figure.axes[0]), list(figure.axes[0].lines[0].get_ydata())) == (["run cpu_id 1"], [1, -1])


def test_tasks_are_cut_to_the_window(trace_path):
    axes = plot.tasks(trappy.FTrace(trace_path, window=(1, 7)))
    assert legend(axes) == ["my app (10)", "_$worker$ (20)"]
    boxes = [[path.get_extents() for path in bars.get_paths()] for bars in axes.collections]
    spans = [sorted((box.x0, box.x1, round(box.y0 + 0.4)) for box in task) for task in boxes]
    assert spans == [[(1, 3, 0), (5, 7, 0)], [(3, 5, 0), (6, 7, 1)]]


def test_residency(recording):
    assert plot.residency(recording, "frequency").loc[0].to_dict() == {500_000: 4, 2_000_000: 6}
    assert plot.residency(recording, "frequency", active=True).loc[0].to_dict() == {500_000: 4, 2_000_000: 5}
    assert plot.residency(recording, "idle").loc[1].to_dict() == {-1: 4, 1: 6}
    assert [bar.get_width() for bar in plot.frequency_residency(recording).patches] == [4, 6]
    assert legend(plot.idle_residency(recording)) == ["active", "state 1"]


def test_latency(recording):
    waits = plot.latencies(recording)
    assert waits[["tid", "dur", "cause"]].to_numpy().tolist() == [
        [10, 500_000_000, "wake-up"],
        [20, 10**9, "preemption"],
    ]
    assert legend(plot.latency(recording)) == ["preemption", "wake-up"]
    assert list(plot.latency(recording, only=["my app"], cumulative=True).lines[0].get_xdata()) == [500]
    with pytest.raises(ValueError, match="nobody"):
        plot.latency(recording, only=["nobody"])


def test_the_legend_of_a_phones_many_frequencies_stays_inside_the_figure():
    lines = [f"app-1 [000] .... {step}.000000: cpu_frequency: state={step}00000 cpu_id=0\n" for step in range(1, 42)]
    axes = plot.frequency_residency(proftrace.open("".join(lines).encode()))
    axes.figure.canvas.draw()
    box = axes.get_legend().get_window_extent()
    assert len(legend(axes)) == 40
    assert all(axes.figure.bbox.contains(*corner) for corner in box.corners())


def test_many_runs_show_as_shares_of_the_time():
    switch = "x-{0} [001] .... {2:.6f}: sched_switch: prev_comm=t{0} prev_pid={0} prev_prio=120 prev_state=S ==> "
    switch += "next_comm=t{1} next_pid={1} next_prio=120\n"
    # Of each millisecond, task 1 runs a half, task 2 a quarter, and the CPU idles for the rest.
    turns = [(0, 1, 0), (1, 2, 0.5), (2, 0, 0.75)]
    lines = [switch.format(old, new, 1 + (ms + part) / 1000) for ms in range(6000) for old, new, part in turns]
    axes = plot.tasks(proftrace.open("".join(lines).encode()))
    assert legend(axes) == ["t1 (1)", "t2 (2)"]
    boxes = [bars.get_paths()[0].get_extents() for bars in axes.collections]
    assert [(box.y0, box.y1) for box in boxes] == [pytest.approx(it, abs=0.03) for it in [(1.0, 1.4), (0.8, 1.0)]]
