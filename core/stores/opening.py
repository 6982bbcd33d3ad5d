"""Choosing a saver from one setting."""

from __future__ import annotations

import os
from typing import Any

from ..errors import InvalidInputError
from ..journal.saver import Saver
from .postgres import PostgresSaver
from .sqlite import SqliteSaver


def open_saver(where: str | os.PathLike[str], **options: Any) -> Saver:
    """A PostgresSaver for a `postgresql://` URL, and a SqliteSaver for a path."""
    scheme, is_url, _ = os.fspath(where).partition("://")
    if not is_url:
        return SqliteSaver(where, **options)
    if scheme not in ("postgresql", "postgres"):
        raise InvalidInputError(f"Cannot open a {scheme}:// URL. Give a path, or postgresql://...")
    return PostgresSaver(os.fspath(where), **options)
