"""TRAPpy's names for two of the plots. matplotlib is imported on first use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ._trace import BareTrace, FTrace

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LinePlot:
    """A panel for each `event:column` signal, with a line for each trace and each value of the pivot."""

    def __init__(
        self,
        traces: BareTrace | Sequence[BareTrace],
        *,
        signals: Sequence[str],
        pivot: str | None = None,
        filters: Mapping[str, object] | None = None,
        title: str = "",
    ) -> None:
        self._traces = [traces] if isinstance(traces, BareTrace) else traces
        self._signals, self._pivot, self._filters, self._title = signals, pivot, filters, title

    def view(self) -> Figure:
        from matplotlib import pyplot

        from .. import plot

        size = (plot.WIDTH, 3 * len(self._signals))
        figure, panels = pyplot.subplots(
            len(self._signals), sharex=True, squeeze=False, figsize=size, layout="constrained"
        )
        for signal, axes in zip(self._signals, panels.flat, strict=True):
            for trace in self._traces:
                plot.signal(trace, signal, pivot=self._pivot, filters=self._filters, axes=axes)
        figure.suptitle(self._title, parse_math=False)
        return figure

    def savefig(self, path: str) -> None:
        self.view().savefig(path)


def plot_trace(trace: FTrace, execnames: Sequence[str] = (), pids: Sequence[int] = ()) -> None:
    """Show which task runs on each CPU, or only the named ones."""
    from .. import plot

    plot.tasks(trace, only=[*execnames, *pids])
