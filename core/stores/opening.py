"""Choosing a saver from one setting."""

from __future__ import annotations

import os
from typing import Any

from ..errors import InvalidInputError
from ..journal.saver import Saver
from .postgres import PostgresSaver
from .sqlite import SqliteSaver


def open_saver(where: str | os.PathLike[str], **options: Any) -> Saver:
    """Open the saver that a path or a URL names, so that one setting chooses the store.

    Args:
        where: The path of a SQLite file, or a `postgresql://` or `postgres://` URL.
        **options: Passed on to that saver, such as `audit_key` or `create`.

    Returns:
        A `SqliteSaver` or a `PostgresSaver`.

    Raises:
        InvalidInputError: The URL has another scheme, or the saver refuses an argument.
        StoreError: The store cannot be opened.
    """
    scheme, is_url, _ = os.fspath(where).partition("://")
    if not is_url:
        return SqliteSaver(where, **options)
    if scheme not in ("postgresql", "postgres"):
        raise InvalidInputError(f"Cannot open a {scheme}:// URL. Give a path, or postgresql://...")
    return PostgresSaver(os.fspath(where), **options)
