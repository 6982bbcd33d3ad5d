"""What the two ways to send a request share."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
Take = Callable[[bytes], None]


@dataclass(frozen=True, slots=True)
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
    held = vars(asyncio.get_running_loop()).setdefault("_handoffgraph_held", {})
    if make not in held:
        owner = make()
        held[make] = await anext(owner), owner
    made: T = held[make][0]
    return made
