"""One value as bytes that stand alone, for keeping outside any journal."""

from __future__ import annotations

import threading
from typing import Any

from .codec import Codec
from .packing import pack, unpack
from .pool import Pool


def dump_value(value: Any, codec: Codec, what: str) -> bytes:
    """Encode a value together with the pool that it refers to. `what` names it in errors."""
    pool = Pool(threading.RLock())
    data = pool.encode(value, codec, what)
    return pack({"data": data, "values": pool.take_new()})


def load_value(dumped: bytes, codec: Codec) -> Any:
    """Decode what `dump_value` returned."""
    stored = unpack(dumped)
    pool = Pool(threading.RLock())
    pool.load(stored["values"])
    return pool.decode(stored["data"], codec)
