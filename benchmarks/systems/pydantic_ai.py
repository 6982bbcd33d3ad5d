"""pydantic-ai, with the worker called from a tool and its messages kept as JSON."""

from contextlib import asynccontextmanager, closing, contextmanager

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from script import DESK, WORKER

from .table import Table


def _model(script, agent):
    async def reply(messages, info):
        move = await script.amove(agent, messages[-1].parts[-1].content, len(messages))
        part = (
            ToolCallPart(move.tool, move.arguments, move.id) if move.tool else TextPart(move.text)
        )
        # With no usage given, FunctionModel would estimate it from the whole history.
        return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))

    return FunctionModel(reply)


def _desk(script):
    worker = Agent(_model(script, "worker"), name="worker", instructions=WORKER)
    desk = Agent(_model(script, "desk"), name="desk", instructions=DESK)

    @worker.tool_plain
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    @desk.tool_plain
    async def ask_worker(task: str) -> str:
        """Finds things."""
        return (await worker.run(task)).output

    return desk


@asynccontextmanager
async def team(script, path):
    async def send(thread, text):
        history = table.read(thread, ModelMessagesTypeAdapter.validate_json)
        result = await desk.run(text, message_history=history)
        table.append(thread, result.new_messages_json)
        return result.output

    desk = _desk(script)
    with closing(Table(path)) as table:
        yield lambda thread: lambda text: send(thread, text)


@contextmanager
def sync_team(script, path):
    def send(thread, text):
        history = table.read(thread, ModelMessagesTypeAdapter.validate_json)
        result = desk.run_sync(text, message_history=history)
        table.append(thread, result.new_messages_json)
        return result.output

    desk = _desk(script)
    with closing(Table(path)) as table:
        yield lambda thread: lambda text: send(thread, text)
