"""Turns native columns into a data frame."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy
import pandas

if TYPE_CHECKING:
    from .._native import Column, Events

# Most tables are empty, and copying a frame is several times as fast as making one.
_EMPTY = pandas.DataFrame()


def build_frame(events: Events, table: int, split_markers: bool) -> pandas.DataFrame:
    # A binary trace names the items of an array `load[0]`, and text `load0`.
    columns = [
        (re.sub(r"\[(\d+)\]$", r"\1", name), _array(data)) for name, data in events.columns(table, split_markers)
    ]
    if not columns:
        return _EMPTY.copy()
    (index_name, times), *fields = columns
    arranged = _with_whole_arrays(dict(fields))
    frame = pandas.DataFrame(dict(enumerate(arranged.values())), copy=False)
    frame.columns = column_names(arranged)
    frame.index = pandas.Index(times, name=index_name, copy=False)
    return frame


def column_names(names: Iterable[str]) -> pandas.Index[str]:
    """Left to itself, pandas 3 would keep them in Arrow, whose start takes longer than reading a small trace."""
    return pandas.Index(list(names), dtype=object)


def _array(column: Column) -> Any:
    numpy_type, data, objects = column
    values = numpy.frombuffer(data, numpy_type)
    if objects is None:
        return values
    # In a plain array, pandas 3 would convert the text to a type of its own, which takes longer than parsing it.
    return pandas.Series(numpy.array([*objects, numpy.nan], dtype=object).take(values), dtype=object, copy=False)


def _with_whole_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    """Puts the items of each array side by side. One that is shorter in some rows than in others ends in zeros."""
    arranged: dict[str, Any] = {}
    for name, values in fields.items():
        arranged.setdefault(name, values)
        if not re.fullmatch(r".*\D0", name):
            continue
        for item in itertools.takewhile(fields.__contains__, (f"{name[:-1]}{index}" for index in itertools.count(1))):
            items = fields[item]
            if values.dtype == "int64" and items.dtype == "float64" and (numpy.nan_to_num(items) % 1 == 0).all():
                items = numpy.nan_to_num(items).astype("int64")
            arranged[item] = items
    return arranged
