from __future__ import annotations

import html
import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import _native
from ._table import Table

AnyPath = str | os.PathLike[str]


class DamageWarning(UserWarning):
    """Part of a file could not be read."""


class Recording:
    """Everything that one file holds. Threads can share it."""

    def __init__(self, native: _native.Recording, name: str) -> None:
        self._native = native
        self.name = name

    def query(self, sql: str) -> Table:
        """Run SQL. Views and tables that it creates last as long as the recording."""
        return Table(self._native.query(sql))

    def table(self, name: str) -> Table:
        return Table(self._native.table(name))

    @property
    def tables(self) -> list[str]:
        """The names of the built-in tables, among them one for each kernel event."""
        return self._native.table_names()

    def info(self) -> dict[str, Any]:
        """What the file holds and what is wrong with it, as `proftrace info --json` tells."""
        return dict(json.loads(self._native.info(json=True)))

    def flame_graph(self, event: str | None = None) -> str:
        """An SVG of the samples, or of the slices in a trace without samples."""
        return self._native.flame_graph(self.name, event)

    def pprof(self) -> bytes:
        """The samples, or else the slices, as a pprof file, which `open` and the command read again."""
        return self._native.pprof()

    def __repr__(self) -> str:
        return f"<proftrace.Recording {self.name!r}>"

    def __str__(self) -> str:
        return self._native.info(json=False)

    def _repr_html_(self) -> str:
        summary = f"<pre><b>{html.escape(self.name)}</b>\n{html.escape(str(self))}</pre>"
        try:
            svg = self.flame_graph()
        except ValueError:
            return summary
        # In a frame of its own, the graph's script runs, and cannot reach the notebook.
        page = html.escape(svg[svg.index("<svg") :])
        return f'{summary}<iframe sandbox="allow-scripts" width="100%" height="600" srcdoc="{page}"></iframe>'


def open(source: AnyPath | bytes, *, sympath: AnyPath | Iterable[AnyPath] = ()) -> Recording:
    """Read a profile or trace of any supported format, from a path or from its bytes.

    `sympath` names folders that hold the recorded binaries or their debug files.
    """
    recording = load(source, "<bytes>" if isinstance(source, bytes) else os.fspath(source), folders(sympath))
    for line in recording._native.problems(damage_only=True):
        warnings.warn(f"{recording.name}: {line}", DamageWarning, stacklevel=2)
    return recording


def folders(sympath: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(folder) for folder in ([sympath] if isinstance(sympath, str | os.PathLike) else sympath)]


def load(source: AnyPath | bytes, name: str, sympaths: list[Path]) -> Recording:
    for folder in sympaths:
        folder.stat()
    # A path can hold bytes that are not text.
    name = name.encode(errors="replace").decode()
    if isinstance(source, bytes):
        return Recording(_native.Recording.read(source, name, sympaths), name)
    return Recording(_native.Recording.open(Path(source), sympaths), name)
