"""Queries and merges many files on a Dask cluster.

Each file is one task without side effects, and the count of what was read travels with the data. So when a worker
dies and Dask runs its tasks again, every file still counts exactly once.
"""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import distributed
import fsspec
import pyarrow

from . import _native
from ._recording import AnyPath, Recording, folders, load
from ._table import Table

__all__ = ["Outcome", "merge", "query"]

# How many profiles one task merges.
_FAN_IN = 32

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """Every file is in either `files` or `failures`."""

    result: T
    files: list[str] = field(default_factory=list)
    """The files that the result covers."""
    failures: dict[str, str] = field(default_factory=dict)
    """The files that it leaves out, each with the cause."""
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """The files that it covers although they are damaged or incomplete, each with its problems."""


def query(
    paths: AnyPath | Iterable[AnyPath],
    sql: str,
    *,
    client: distributed.Client | None = None,
    sympath: AnyPath | Iterable[AnyPath] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> Outcome[Table]:
    """Run the SQL on each file, and join the rows end to end with a first column `file`."""
    runner = _Runner(client, sympath, storage_options)
    parts = runner.client.gather(runner.run_each(paths, _Query(sql)))
    parts = _with_one_schema(parts)
    tables = [part.result for part in parts if part.files]
    return _combine(parts, lambda: Table(pyarrow.concat_tables(tables, promote_options="permissive")))


def merge(
    paths: AnyPath | Iterable[AnyPath],
    *,
    client: distributed.Client | None = None,
    sympath: AnyPath | Iterable[AnyPath] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> Outcome[Recording]:
    """Add up the samples of all files into one profile, without their times. A trace gives its slices."""
    runner = _Runner(client, sympath, storage_options)
    futures = runner.run_each(paths, _parcel)
    while len(futures) > _FAN_IN:
        groups = [futures[start : start + _FAN_IN] for start in range(0, len(futures), _FAN_IN)]
        futures = [runner.client.submit(_merge_group, group, pure=False) for group in groups]
    parts = runner.client.gather(futures)
    return _combine(parts, lambda: _merged(parts))


class _Runner:
    def __init__(
        self,
        client: distributed.Client | None,
        sympath: AnyPath | Iterable[AnyPath],
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        self.client: Any = client or distributed.get_client()
        self.sympaths = [folder.absolute() for folder in folders(sympath)]
        self.options = dict(storage_options or {})

    def run_each(self, paths: AnyPath | Iterable[AnyPath], work: Callable[[Recording], object]) -> list[Any]:
        """Return a finished future of an `Outcome` for each file."""
        files = _expand(paths, self.options)
        task = _Task(work, self.sympaths, self.options)
        futures = self.client.map(task, files, pure=False, key="proftrace")
        distributed.wait(futures)  # type: ignore[no-untyped-call]
        for index, file in enumerate(files):
            if futures[index].status != "finished":
                # A file that crashes workers brings down the tasks beside it, so each gets a try on its own.
                futures[index] = self.client.submit(task, file, pure=False)
                if error := futures[index].exception():
                    cause = "reading it ended the worker" if isinstance(error, distributed.KilledWorker) else error
                    futures[index] = self.client.submit(_failed, file, str(cause), pure=False)
        return list(futures)


def _expand(paths: AnyPath | Iterable[AnyPath], options: dict[str, Any]) -> list[str]:
    files: list[str] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        if not glob.has_magic(path) or os.path.exists(path):
            found = [path]
        elif "://" in path:
            system, pattern = fsspec.url_to_fs(path, **options)
            entries = system.glob(pattern, detail=True)
            found = [system.unstrip_protocol(name) for name in sorted(entries) if entries[name]["type"] != "directory"]
        else:
            found = [name for name in sorted(glob.glob(path, recursive=True)) if not os.path.isdir(name)]
        if not found:
            raise FileNotFoundError(f"no file matches {path}")
        files += [name if "://" in name else os.path.abspath(name) for name in found]
    if not files:
        raise ValueError("no files were given")
    return list(dict.fromkeys(files))


@dataclass(frozen=True)
class _Task:
    work: Callable[[Recording], object]
    sympaths: list[Path]
    options: dict[str, Any]

    def __call__(self, file: str) -> Outcome[Any]:
        try:
            recording = load(self._fetch(file) if "://" in file else file, file, self.sympaths)
            result = self.work(recording)
        except Exception as error:
            # Each file system of fsspec has exceptions of its own.
            return _failed(file, f"{type(error).__name__}: {str(error).removeprefix(f'{file}: ')}")
        problems = recording._native.problems(damage_only=False)
        return Outcome(result, [file], warnings={file: problems} if problems else {})

    def _fetch(self, url: str) -> bytes:
        system, path = fsspec.url_to_fs(url, **self.options)
        return bytes(system.cat_file(path))


def _failed(file: str, cause: str) -> Outcome[Any]:
    return Outcome(None, failures={file: cause})


@dataclass(frozen=True)
class _Query:
    sql: str

    def __call__(self, recording: Recording) -> pyarrow.Table:
        rows = recording.query(self.sql).to_arrow()
        name = "common_file" if "file" in rows.column_names else "file"
        return rows.add_column(0, name, pyarrow.repeat(recording.name, len(rows)))


def _with_one_schema(parts: list[Outcome[Any]]) -> list[Outcome[Any]]:
    """The type of some columns depends on the file. A file whose values the common type cannot hold fails."""
    decimals = {
        column.name
        for part in parts
        if part.files
        for column in part.result.schema
        if pyarrow.types.is_decimal(column.type)
    }
    schema = pyarrow.schema([])
    schemas = {part.result.schema: None for part in parts if part.files}
    for own in schemas:
        # Left to itself, Arrow would join decimals and floats into floats.
        exact = [c.with_type(pyarrow.decimal128(38, 18)) if c.name in decimals else c for c in own]
        with contextlib.suppress(pyarrow.ArrowException):
            schema = pyarrow.unify_schemas([schema, pyarrow.schema(exact)], promote_options="permissive")

    def convert(part: Outcome[Any]) -> Outcome[Any]:
        try:
            common = pyarrow.schema([schema.field(name) for name in part.result.column_names])
            return dataclasses.replace(part, result=part.result.cast(common))
        except (pyarrow.ArrowException, KeyError) as error:
            return _failed(part.files[0], f"its columns do not fit those of the other files: {error}")

    return parts if len(schemas) == 1 else [convert(part) if part.files else part for part in parts]


def _parcel(recording: Recording) -> object:
    return recording._native.parcel()


def _merged(parts: list[Outcome[Any]]) -> Recording:
    return Recording(_native.Recording.merge([part.result for part in parts if part.files]), "merged")


def _merge_group(parts: list[Outcome[Any]]) -> Outcome[Any]:
    return _account(parts, _parcel(_merged(parts)) if any(part.files for part in parts) else None)


def _account(parts: list[Outcome[Any]], result: T) -> Outcome[T]:
    return Outcome(
        result,
        [file for part in parts for file in part.files],
        {file: cause for part in parts for file, cause in part.failures.items()},
        {file: problems for part in parts for file, problems in part.warnings.items()},
    )


def _combine(parts: list[Outcome[Any]], make: Callable[[], T]) -> Outcome[T]:
    failures = _account(parts, None).failures
    if failures:
        file, cause = next(iter(failures.items()))
        if not any(part.files for part in parts):
            raise _native.Error(f"all {len(failures)} files failed; the first is {file}: {cause}")
        warnings.warn(f"{len(failures)} files are left out; the first is {file}: {cause}", stacklevel=3)
    return _account(parts, make())
