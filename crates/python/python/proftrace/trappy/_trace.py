from __future__ import annotations

import functools
import heapq
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import pandas

from .. import _native, _recording
from ._frames import build_frame
from ._parsers import PARSERS, Base, make_parser, word_of

Window = tuple[float | None, float | None]

_NANOS = 10**9
_LATEST = 2**63 - 1


class BareTrace:
    """A set of tables, each of them an attribute: `trace.sched_switch.data_frame`."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.normalized_time = False
        self.class_definitions: dict[str, type[Base]] = {}
        self.trace_classes: list[Base] = []
        self.basetime = 0.0
        self.endtime = 0.0

    def __getattr__(self, name: str) -> Base:
        for parser in self.__dict__.get("class_definitions", {}).values():
            if word_of(parser) == name:
                raise AttributeError(f"the table of {name} is named {parser.name}")
        raise AttributeError(f"the trace has no table {name}; add it with events=[{name!r}]")

    def get_duration(self) -> float:
        """The seconds from the first row of any table to the last."""
        indices = [table.data_frame.index for table in self.trace_classes if not table.data_frame.empty]
        return float(max(index[-1] for index in indices) - min(index[0] for index in indices)) if indices else 0

    def get_filters(self, key: str = "") -> list[str]:
        """The names of the tables that match a regular expression."""
        return [name for name in self.class_definitions if re.search(key, name)]

    def add_parsed_event(self, name: str, dfr: pandas.DataFrame, pivot: str | None = None) -> None:
        """Add a table that comes from elsewhere."""
        self._add_table(make_parser(name, f"{name}:", pivot=pivot)).data_frame = dfr

    def apply_callbacks(self, fn_map: Mapping[str, Callable[[dict[str, Any]], object]]) -> None:
        """Call each table's function with each of its rows, in the order of the trace."""

        def rows(name: str) -> Iterator[tuple[str, dict[str, Any]]]:
            frame = getattr(self, name).data_frame
            names = ["Time", *frame.columns]
            return ((name, dict(zip(names, row, strict=True))) for row in frame.itertuples(name=None))

        for name, row in heapq.merge(*map(rows, fn_map), key=lambda entry: entry[1]["Time"]):
            fn_map[name](row)

    def _add_table(self, parser: type[Base]) -> Base:
        if parser.name in self.__dict__ or hasattr(type(self), parser.name):
            raise ValueError(f"the trace already has something named {parser.name}")
        table = parser()
        self.class_definitions[parser.name] = parser
        self.trace_classes.append(table)
        setattr(self, parser.name, table)
        return table


class FTrace(BareTrace):
    """The kernel events of a trace. A folder stands for its `trace.dat` or `trace.txt`.

    `window` is in seconds from the first event, and `abs_window` in seconds on the trace's own clock. The tables hold
    what lies in both, ends included. `recording` gives SQL over the whole file.
    """

    disable_cache: ClassVar[bool] = True
    _splits_markers: ClassVar[bool] = False

    def __init__(
        self,
        path: _recording.AnyPath = ".",
        name: str = "",
        normalize_time: bool = True,
        scope: str = "all",
        events: str | Iterable[str] = (),
        window: Window = (0, None),
        abs_window: Window = (0, None),
    ) -> None:
        super().__init__(name)
        self.trace_path = os.fspath(_find_file(Path(path)))
        self.recording = _recording.open(self.trace_path)
        self.normalize_time = self.normalized_time = normalize_time
        self.window, self.abs_window = window, abs_window
        extent = _native.Events.extent(self.recording._native)
        if extent is None:
            raise _native.FormatError(f"{self.trace_path}: it holds no kernel events; proftrace.open reads the rest")
        start, end, self._cpus = extent
        self.basetime, self.endtime = start / _NANOS, end / _NANOS
        self._origin = start if normalize_time else 0
        self._first = max(_nanos(window[0], start, start), _nanos(abs_window[0], 0, start))
        self._last = min(_nanos(window[1], start, _LATEST), _nanos(abs_window[1], 0, _LATEST))

        parsers = _choose_parsers(scope, [events] if isinstance(events, str) else events)
        words = list(dict.fromkeys(map(word_of, parsers)))
        native = _native.Events(self.recording._native, words, self._origin, self._first, self._last)
        for parser in parsers:
            build = functools.partial(build_frame, native, words.index(word_of(parser)), self._splits_markers)
            self._add_table(parser)._build = build


class SysTrace(FTrace):
    """Like `FTrace`, with Android's markers split into `event`, `pid`, `func` and `data`."""

    _splits_markers = True


def _find_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    for name in ("trace.dat", "trace.txt", "trace.html"):
        if (path / name).is_file():
            return path / name
    raise FileNotFoundError(f"{path} holds no trace.dat, trace.txt or trace.html")


def _nanos(seconds: float | None, origin: int, otherwise: int) -> int:
    return otherwise if seconds is None else round(min(max(seconds * _NANOS, -origin), _LATEST - origin)) + origin


def _choose_parsers(scope: str, events: Iterable[str]) -> list[type[Base]]:
    known = [parser for parsers in PARSERS.values() for parser in parsers.values()]
    chosen = {}
    for event in events:
        word = event.removesuffix(":")
        parser = next((it for it in known if word in (it.name, word_of(it))), None) or make_parser(word, f"{word}:")
        chosen[parser.name] = parser
    groups = {"custom": [], "thermal": ["thermal", "all"], "sched": ["sched", "all"]}.get(scope, list(PARSERS))
    for group in groups:
        chosen |= PARSERS[group]
    return list(chosen.values())
