"""Arrays, data frames and database rows as lists and dicts. No such library is imported here."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

_FINER_THAN_PYTHON = ("[ns]", "[ps]", "[fs]", "[as]")


def unpack(value: Any) -> Any:
    """Return the data in a value of such a library, or `value` itself if it is none of theirs.

    The parts of what is returned may need unpacking in their turn.
    """
    if _is_a(value, "numpy", "ndarray", "generic"):
        return _from_numpy(value)
    if _is_a(value, "pandas", "DataFrame"):
        return _from_frame(value)
    if _is_a(value, "pandas", "Series"):
        return _from_series(value)
    if _is_a(value, "pandas", "Period", "Interval"):
        return str(value)
    if _is_missing(value):
        return None
    if _is_a(value, "sqlite3", "Row") or _is_a(value, "asyncpg", "Record"):
        return _row(value.keys(), value)
    if _is_a(value, "sqlalchemy.engine", "Row"):
        return _row(value._fields, value)
    for method in ("to_dicts", "to_pylist", "to_list", "tolist"):  # polars, Arrow, tensors
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value


def _is_a(value: Any, module: str, *classes: str) -> bool:
    """A library that nothing has imported cannot have made the value."""
    library = sys.modules.get(module)
    if library is None:
        return False
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def _is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return any(value is getattr(pandas, name, None) for name in ("NA", "NaT"))


def _row(names: Iterable[Any], values: Iterable[Any]) -> dict[Any, Any]:
    """Return a row by column. A join may give two columns one name, so the second is numbered."""
    row: dict[Any, Any] = {}
    for name, value in zip(names, values, strict=True):
        key = name
        count = 1
        while key in row:
            count += 1
            key = f"{name}_{count}"
        row[key] = value
    return row


def _from_numpy(value: Any) -> Any:
    dtype = value.dtype
    if dtype.names:
        return list(value) if value.ndim else {name: value[name] for name in dtype.names}
    if dtype.name.endswith(_FINER_THAN_PYTHON):  # these would come out as bare integers
        return value.astype(f"{dtype.kind}8[us]").tolist()
    if dtype.kind == "f" and dtype.itemsize != 8:  # a float32's 0.1 would be 0.10000000149011612
        return value.astype(str).astype(float).tolist()
    return value.tolist()


def _from_frame(frame: Any) -> list[dict[Any, Any]]:
    """Return a frame's rows. Labels, such as the keys of a groupby, lead each row."""
    names = list(frame.columns)
    columns = [_column(column) for _, column in frame.items()]
    index = frame.index
    if _has_labels(index):
        names[:0] = ["index" if name is None else name for name in index.names]
        columns[:0] = [_column(index.get_level_values(n)) for n in range(index.nlevels)]
    return [_row(names, values) for values in zip(*columns, strict=True)]


def _from_series(series: Any) -> Any:
    """Return a series as a list, as a dict by label, or as rows if one label does not name each."""
    if not _has_labels(series.index):
        return _column(series)
    if series.index.is_unique and series.index.nlevels == 1:
        return dict(zip(_column(series.index), _column(series), strict=True))
    return _from_frame(series.to_frame("value" if series.name is None else series.name))


def _column(column: Any) -> Any:
    if _is_a(column.dtype, "numpy", "dtype") and column.dtype.kind == "f":
        return _from_numpy(column.to_numpy())
    return column.tolist()


def _has_labels(index: Any) -> bool:
    """False for an index that only counts the rows."""
    if any(name is not None for name in index.names):
        return True
    return not index.equals(sys.modules["pandas"].RangeIndex(len(index)))
