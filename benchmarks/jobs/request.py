"""One long request to a model's server."""

import asyncio

from clock import timed
from digest_server import digest
from script import text


def long(system, url, length, count):
    """Requests whose messages are all new, so that nothing cached can help."""
    roles = ["system", *["user", "assistant"] * (length // 2 - 1), "user"]
    histories = [[(role, text(role)) for role in roles] for _ in range(count)]

    async def run():
        async with system.requester(url) as (message, send):
            await send([message("user", "Open the connection.")])
            requests = [[message(*pair) for pair in history] for history in histories]
            with timed(count) as took:
                replies = [await send(messages) for messages in requests]
        assert replies == [digest(history) for history in histories]
        return took

    return asyncio.run(run())
