"""Rows as PostgreSQL arrays, one for each column, so that one statement takes any number of them.

psycopg can make arrays too, but finding each one's type costs it more than the rest of a commit.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

from .sql import Row

_HEADER = struct.Struct("!5i")
"""The number of dimensions, a flag that the server ignores, the type, the size, the first index."""
_LENGTH = struct.Struct("!i")
_NULL = _LENGTH.pack(-1)
_TYPES: dict[str, tuple[int, Callable[[Any], bytes]]] = {
    "bool": (16, struct.Struct("!?").pack),
    "bytea": (17, bytes),
    "int8": (20, struct.Struct("!q").pack),
    "text": (25, str.encode),
    "float8": (701, struct.Struct("!d").pack),
}
"""The number of each type, and what writes a value of it."""


class Packed(bytes):
    """A parameter in the server's binary format. Its statement says which type it has."""


class Table:
    """Rows that a statement is given, under the name `alias`.

    Args:
        alias: What the statement calls them.
        **columns: The type of each column.

    Attributes:
        sql: What to write after FROM.
        one_sql: The same for exactly one row, which costs the server less.
    """

    def __init__(self, alias: str, /, **columns: str) -> None:
        self._types = [_TYPES[name] for name in columns.values()]
        arrays = ", ".join(f"?::{name}[]" for name in columns.values())
        self.sql = f"unnest({arrays}) {alias} ({', '.join(columns)})"
        values = ", ".join(f"?::{name}" for name in columns.values())
        self.one_sql = f"(SELECT {values}) {alias} ({', '.join(columns)})"

    def one_parameters(self, row: Row) -> list[Packed | None]:
        """Return the parameters of `one_sql` for this row."""
        return [
            None if value is None else Packed(write(value))
            for value, (_, write) in zip(row, self._types, strict=True)
        ]

    def parameters(self, rows: Sequence[Row]) -> list[Packed | None]:
        """Return the parameters of `sql` for these rows."""
        return [
            _pack(number, write, [row[column] for row in rows])
            for column, (number, write) in enumerate(self._types)
        ]


def _pack(type_number: int, write: Callable[[Any], bytes], values: list[Any]) -> Packed:
    parts = [_HEADER.pack(1, 1, type_number, len(values), 1)]
    for value in values:
        if value is None:
            parts.append(_NULL)
        else:
            data = write(value)
            parts += (_LENGTH.pack(len(data)), data)
    return Packed(b"".join(parts))
