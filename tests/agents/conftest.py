"""One chat test runs twice: sync on a warm store, and async with SQLite reopened for each call."""

import asyncio
from functools import partial

import pytest

from handoffgraph import InMemorySaver


class ReopenedChat:
    """Chat's sync names, served by the async twins of a chat that remembers nothing."""

    def __init__(self, open_chat):
        self._open = open_chat

    def __getattr__(self, name):
        return lambda *args, **kw: asyncio.run(getattr(self._open(), f"a{name}")(*args, **kw))

    def stream(self, *args, **options):
        async def collect():
            return [event async for event in self._open().astream(*args, **options)]

        return asyncio.run(collect())


@pytest.fixture(params=["sync-warm", "async-reopened"])
def open_chat(request, reopen):
    def opened(agent, **options):
        chat = partial(agent.chat, "thread", **options)
        if request.param == "sync-warm":
            return chat(checkpointer=InMemorySaver())
        return ReopenedChat(lambda: chat(checkpointer=reopen()))

    return opened
