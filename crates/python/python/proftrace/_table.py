"""The result of a query. The dataframe libraries are imported on first use, so that the command starts quickly."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

_SHOWN_ROWS = 10
_CELL_WIDTH = 60


class Table:
    """Rows in Arrow's format. Any library that reads Arrow's C stream takes it as it is."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def column_names(self) -> list[str]:
        return list(self._rows.column_names)

    def to_arrow(self) -> pyarrow.Table:
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self) -> pandas.DataFrame:
        """Integer columns with nulls get pandas's nullable types, since a float would round large values."""
        return _to_pandas(self.to_arrow())

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self)

    def to_list(self) -> list[dict[str, Any]]:
        """A dictionary for each row."""
        return list(self.to_arrow().to_pylist())

    def __repr__(self) -> str:
        return f"{self._head().to_string(index=False, max_colwidth=_CELL_WIDTH)}\n({len(self):,} rows)"

    def _repr_html_(self) -> str:
        # A notebook would typeset text between two dollar signs.
        rows = self._head().to_html(index=False, classes="tex2jax_ignore mathjax_ignore")
        return f"{rows}<p>{len(self):,} rows</p>"

    def _head(self) -> pandas.DataFrame:
        return _to_pandas(self.to_arrow().slice(0, _SHOWN_ROWS))


def _to_pandas(table: pyarrow.Table) -> pandas.DataFrame:
    import pandas
    import pyarrow

    nullable = {pyarrow.int64(): pandas.Int64Dtype(), pyarrow.uint64(): pandas.UInt64Dtype()}
    columns = {
        name: column.to_pandas(types_mapper=nullable.get if column.null_count else None)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    # The copy makes the frame writable. Without it, some columns would be the recording's own memory.
    return pandas.DataFrame(columns, copy=True)
