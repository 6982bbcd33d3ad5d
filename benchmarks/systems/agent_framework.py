"""Microsoft Agent Framework, with the worker called from a tool.

It has no store on SQLite. Its own store appends the supervisor's messages to a file for each chat.
"""

import json
import warnings
from contextlib import asynccontextmanager

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    Content,
    FileHistoryProvider,
    FunctionInvocationLayer,
    Message,
    tool,
)
from script import DESK, WORKER

warnings.filterwarnings("ignore", ".*FileHistoryProvider is experimental")


class BareModel(BaseChatClient):
    def __init__(self, script, agent):
        super().__init__()
        self.script = script
        self.agent = agent

    async def _inner_get_response(self, *, messages, stream, options, **settings):
        last = messages[-1].contents[0]
        move = await self.script.amove(self.agent, last.text or last.result, len(messages))
        if move.tool:
            arguments = json.dumps(move.arguments)
            part = Content.from_function_call(move.id, move.tool, arguments=arguments)
        else:
            part = Content.from_text(move.text)
        return ChatResponse(messages=[Message("assistant", [part])])


class Model(FunctionInvocationLayer, BareModel):
    """Runs tools, and lacks the layers for middleware and telemetry that real clients have."""


@asynccontextmanager
async def team(script, store):
    @tool
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    @tool
    async def ask_worker(task: str) -> str:
        """Finds things."""
        return (await worker.run(task)).text

    async def send(thread, text, photo):
        session = desk.create_session(session_id=thread) if store else None
        message = text
        if photo:
            message = Message("user", [text, Content.from_data(photo, "image/jpeg")])
        return (await desk.run(message, session=session)).text

    history = [FileHistoryProvider(store)] if store else None
    worker = Agent(Model(script=script, agent="worker"), WORKER, name="worker", tools=[look])
    model = Model(script=script, agent="desk")
    desk = Agent(model, DESK, name="desk", tools=[ask_worker], context_providers=history)
    yield lambda thread: lambda text, photo=None: send(thread, text, photo)
