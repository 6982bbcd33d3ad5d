"""A chat's events as text, for a listener in another process."""

from __future__ import annotations

import json
from functools import cache
from typing import Annotated

from pydantic import Field, TypeAdapter

from ..agents import Event


def encode_event(event: Event) -> str:
    """Return an event as ASCII text, from which `decode_event` makes an equal one.

    For a browser use `event.model_dump_json()`, which is strict JSON, but alters a lone surrogate
    or a NaN.

    Args:
        event: Any event of a chat.
    """
    return json.dumps(event.model_dump())


def decode_event(text: str) -> Event:
    """Return the event that `encode_event` made `text` from.

    Args:
        text: An encoded event.

    Raises:
        ValueError: It is not one.
    """
    return _adapter().validate_python(json.loads(text))


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")])
