"""handoffgraph, with its default settings."""

import json
from contextlib import asynccontextmanager, closing, contextmanager

from script import DESK, WORKER

import handoffgraph as api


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


def standard_team(script, model):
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

    return Desk(model=model)


@contextmanager
def _chats(script, path):
    desk = standard_team(script, Model(script))
    with closing(api.SqliteSaver(path) if path else api.InMemorySaver()) as saver:
        yield lambda thread: desk.chat(thread, saver)


@asynccontextmanager
async def team(script, path):
    def chat(thread):
        opened = open_chat(thread)

        async def send(text):
            return (await opened.asend(text)).text

        return send

    with _chats(script, path) as open_chat:
        yield chat


@contextmanager
def sync_team(script, path):
    def chat(thread):
        opened = open_chat(thread)
        return lambda text: opened.send(text).text

    with _chats(script, path) as open_chat:
        yield chat


@asynccontextmanager
async def requester(url):
    """How to turn (role, text) pairs into messages, and how to send those."""
    model = api.OpenAIModel("fake", base_url=url, api_key="unused")
    kinds = {"system": api.SystemMessage, "user": api.HumanMessage, "assistant": api.AIMessage}

    async def send(messages):
        return (await model.complete(api.ModelRequest(messages), api.ModelListener())).text

    yield lambda role, text: kinds[role](text), send
