"""Chats with a past, in a file. Their threads are named "0", "1" and so on."""

import asyncio
import os
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from clock import mean, timed
from script import Script, text

from .chats import chats


def grow(system, path, sync, turns, count=1):
    """Makes `count` chats, and gives each ten turns' cost and then the size of all files."""
    script = Script()
    tens = []
    with chats(system, script, path, sync) as (chat, play):
        for thread in range(count):
            send = chat(str(thread))
            for done in range(10, turns + 1, 10):
                with timed(10) as took:
                    replies = play([send] * 10)
                script.check(replies, earlier=done - 1)
                tens.append(took)
    files = [file for file in Path(path).parent.rglob("*") if file.is_file()]
    return {"tens": tens, "bytes": sum(file.stat().st_size for file in files)}


def begin_with_photos(system, path, count, size):
    """Makes `count` chats of one turn, whose message has a photo of `size` random bytes."""
    script = Script()

    async def run():
        async with system.team(script, path) as chat:
            for thread in range(count):
                script.check([await chat(str(thread))(text("question"), os.urandom(size))])

    asyncio.run(run())
    return {}


def reopen_cold(system, path, sync, turns):
    """Builds the team, opens the store, makes a turn and closes, as a process's first job."""
    script = Script()
    with timed() as took, chats(system, script, path, sync) as (chat, play):
        replies = play([chat("0")])
    script.check(replies, earlier=turns)
    return took


def reopen_warm(system, path, sync, turns, count):
    """The mean of `count` turns in a row, each with a team and a store that have not met the chat.

    They have served another chat, so that what is done once for each team or store is not timed.
    """
    script = Script()
    samples = []
    for earlier in range(turns, turns + count):
        with chats(system, script, path, sync) as (chat, play):
            script.check(play([chat(uuid4().hex)]))
            with timed() as took:
                replies = play([chat("0")])
        script.check(replies, earlier)
        samples.append(took)
    return mean(samples)


def in_rotation(system, path, sync, turns, count, passes):
    """The mean turn of `count` chats that take turns, after each has had one in this process."""
    script = Script()
    with chats(system, script, path, sync) as (chat, play):
        sends = [chat(str(thread)) for thread in range(count)]
        script.check(play(sends), earlier=turns)
        with timed(count * passes) as took:
            replies = play(sends * passes)
    script.check(replies, earlier=turns + passes)
    return took


_held = ExitStack()
_take_turn = {}
"""For each path that is held open, a function that makes a turn."""


def hold(system, path, sync):
    """Keeps a store open between jobs, until `release`."""
    script = Script()
    chat, play = _held.enter_context(chats(system, script, path, sync))
    send = chat("0")

    def take_turn(earlier):
        with timed() as took:
            replies = play([send])
        script.check(replies, earlier)
        assert script.history >= 4 * earlier, "The model was not shown another process's turns."
        return took

    _take_turn[path] = take_turn
    return {}


def one_turn(system, path, earlier):
    return _take_turn[path](earlier)


def release(system):
    _take_turn.clear()
    _held.close()
    return {}
