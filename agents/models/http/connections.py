"""What every way to send a request shares: its destination, its response and its connections."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

T = TypeVar("T")
Take = Callable[[bytes], bool]
"""A function that takes the next piece of a body, and returns whether it has all that it needs."""

LINGER_SECONDS = 0.1
"""How long to wait for a body's end after that, without which its connection is not used again."""

_HELD = "_handoffgraph_held"


class Destination(Protocol):
    """Where a request goes, with which headers, and how long it may wait."""

    scheme: str
    timeout: float
    """The longest silence, in seconds."""
    url_setting: str
    """What an error calls the setting that holds the URL."""

    @property
    def connect_timeout(self) -> float:
        """The longest wait for a connection, in seconds."""

    def url(self, path: str) -> str:
        """Return the whole URL of `path`."""

    def headers(self) -> Mapping[str, str]:
        """Return the request's headers, with its credentials."""


@dataclass(slots=True)
class Response:
    """A reply whose body is still to be read."""

    status: int
    headers: Mapping[str, str]
    drain: Callable[[Take], Awaitable[None]]
    """Gives the body to a function, piece by piece. Its own failures are `ModelError`s."""


async def of_this_loop(make: Callable[[], AsyncGenerator[T, None]]) -> T:
    """Return what `make` yields, made once for the running loop, since connections belong to one.

    A loop that shuts down closes its open generators, and so whatever they hold. It is kept on the
    loop itself: its connections refer to the loop, so even a weak table would keep both alive.
    """
    loop = asyncio.get_running_loop()
    held = getattr(loop, _HELD, None)
    if held is None:
        held = {}
        setattr(loop, _HELD, held)
    if make not in held:
        owner = make()
        value = await anext(owner)
        held[make] = (value, owner)
    made: T = held[make][0]
    return made
