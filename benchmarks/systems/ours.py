"""handoffgraph, with its default settings."""

import json
from contextlib import asynccontextmanager, closing, contextmanager

from script import DESK, WORKER

import handoffgraph as api

from . import is_postgres


class Model:
    def __init__(self, script):
        self.script = script

    async def complete(self, request, listener):
        messages = request.messages
        move = await self.script.amove(request.agent, messages[-1].text, len(messages))
        if not move.tool:
            return api.AIMessage(move.text)
        call = api.ToolCall(move.id, move.tool, json.dumps(move.arguments))
        return api.AIMessage(tool_calls=(call,))


def desk_class(script):
    class Worker(api.Agent):
        """Finds things."""

        instructions = WORKER

        @api.tool
        async def look(self, page: int) -> str:
            """Read a page."""
            return script.look(page)

    class Desk(api.Supervisor):
        instructions = DESK
        agents = (Worker,)

    return Desk


def standard_team(script, model):
    return desk_class(script)(model=model)


def saver(store):
    if not store:
        return closing(api.InMemorySaver())
    return closing(api.PostgresSaver(store) if is_postgres(store) else api.SqliteSaver(store))


@asynccontextmanager
async def team(script, store):
    """The chat is opened for each message, as a server opens it, so that this is timed too."""

    async def send(thread, text, photo):
        message = [text, api.Image.from_bytes(photo, "image/jpeg")] if photo else text
        return (await desk.chat(thread, opened).asend(message)).text

    desk = standard_team(script, Model(script))
    with saver(store) as opened:
        yield lambda thread: lambda text, photo=None: send(thread, text, photo)


@contextmanager
def sync_team(script, store):
    desk = standard_team(script, Model(script))
    with saver(store) as opened:
        yield lambda thread: lambda text: desk.chat(thread, opened).send(text).text


@asynccontextmanager
async def requester(url):
    """How to turn (role, text) pairs into messages, and how to send those."""
    model = api.OpenAIModel("fake", base_url=url, api_key="unused")
    kinds = {"system": api.SystemMessage, "user": api.HumanMessage, "assistant": api.AIMessage}

    async def send(messages):
        return (await model.complete(api.ModelRequest(messages), api.ModelListener())).text

    yield lambda role, text: kinds[role](text), send
