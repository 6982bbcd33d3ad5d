"""openai-agents, with the worker as a tool and its own SQLite session."""

import json
from contextlib import ExitStack, asynccontextmanager, contextmanager

from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)
from script import DESK, WORKER

import agents

agents.set_tracing_disabled(True)


class Model(agents.Model):
    def __init__(self, script, agent):
        self.script, self.agent = script, agent

    async def get_response(self, system_instructions, input, *arguments, **settings):
        last = input[-1].get("output") or input[-1]["content"]
        move = await self.script.amove(self.agent, last, len(input))
        return agents.ModelResponse([_item(move)], agents.Usage(), None)

    def stream_response(self, *arguments, **settings):
        raise NotImplementedError("The standard turn does not stream.")


def _item(move):
    if move.tool:
        arguments = (
            {"input": move.arguments["task"]} if "task" in move.arguments else move.arguments
        )
        return ResponseFunctionToolCall(
            type="function_call", call_id=move.id, name=move.tool, arguments=json.dumps(arguments)
        )
    part = ResponseOutputText(type="output_text", text=move.text, annotations=[])
    return ResponseOutputMessage(
        id=f"msg_{move.text[-24:]}",
        type="message",
        role="assistant",
        status="completed",
        content=[part],
    )


@contextmanager
def _chats(script, path, run):
    @agents.function_tool
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    worker = agents.Agent(
        "worker", instructions=WORKER, model=Model(script, "worker"), tools=[look]
    )
    tools = [worker.as_tool("ask_worker", "Finds things.")]
    desk = agents.Agent("desk", instructions=DESK, model=Model(script, "desk"), tools=tools)

    def chat(thread):
        session = None
        if path:
            session = agents.SQLiteSession(thread, path)
            sessions.callback(session.close)
        return lambda text: run(desk, text, session)

    with ExitStack() as sessions:
        yield chat


@asynccontextmanager
async def team(script, path):
    async def run(desk, text, session):
        return (await agents.Runner.run(desk, text, session=session)).final_output

    with _chats(script, path, run) as chat:
        yield chat


def sync_team(script, path):
    def run(desk, text, session):
        return agents.Runner.run_sync(desk, text, session=session).final_output

    return _chats(script, path, run)
