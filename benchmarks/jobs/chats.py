"""Drives a system's team in the same way whether it is sync or async."""

import asyncio
from contextlib import contextmanager

from script import text


@contextmanager
def chats(system, script, store, sync):
    """Gives `chat(thread)`, and `play(sends)` which makes one turn with each, in order."""
    if sync:
        with system.sync_team(script, store) as chat:
            yield chat, lambda sends: [send(text("question")) for send in sends]
        return

    async def play(sends):
        return [await send(text("question")) for send in sends]

    with asyncio.Runner() as runner:
        team = system.team(script, store)
        chat = runner.run(team.__aenter__())
        try:
            yield chat, lambda sends: runner.run(play(sends))
        finally:
            runner.run(team.__aexit__(None, None, None))
