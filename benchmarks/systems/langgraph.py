"""LangGraph through `create_agent`, with the worker called from a tool.

With a store, the supervisor's messages are a `DeltaChannel`, and are saved when the turn ends.
"""

import base64
from contextlib import asynccontextmanager, contextmanager
from types import SimpleNamespace
from typing import Annotated, Any

from langchain.agents import AgentState, create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.types import Send
from script import DESK, WORKER

from . import is_postgres

api = SimpleNamespace(END=END, START=START, Send=Send, StateGraph=StateGraph)


class DeltaState(AgentState):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


class Model(BaseChatModel):
    script: Any
    agent: str

    @property
    def _llm_type(self):
        return "fake"

    def bind_tools(self, tools, **settings):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        return _result(self.script.move(self.agent, _text(messages[-1]), len(messages)))

    async def _agenerate(self, messages, stop=None, run_manager=None, **settings):
        return _result(await self.script.amove(self.agent, _text(messages[-1]), len(messages)))


def _text(message):
    return message.content if isinstance(message.content, str) else message.text


def _result(move):
    call = {"name": move.tool, "args": move.arguments, "id": move.id}
    message = AIMessage(move.text, tool_calls=[call] if move.tool else [])
    return ChatResult(generations=[ChatGeneration(message=message)])


def _worker(script, look):
    model = Model(script=script, agent="worker")
    return create_agent(model, [look], system_prompt=WORKER, checkpointer=False)


def _desk(script, ask_worker, saver):
    model = Model(script=script, agent="desk")
    stored = {"checkpointer": saver, "state_schema": DeltaState} if saver else {}
    return create_agent(model, [ask_worker], system_prompt=DESK, **stored)


def _input(text, photo=None):
    if not photo:
        return {"messages": [("user", text)]}
    image = {"type": "image", "base64": base64.b64encode(photo).decode(), "mime_type": "image/jpeg"}
    return {"messages": [("user", [{"type": "text", "text": text}, image])]}


def _settings(thread, store):
    if not store:
        return {}
    return {"config": {"configurable": {"thread_id": thread}}, "durability": "exit"}


def _answer(output):
    return output["messages"][-1].content


@contextmanager
def saver(store):
    if not store:
        yield None
    elif is_postgres(store):
        from langgraph.checkpoint.postgres import PostgresSaver

        with PostgresSaver.from_conn_string(store) as opened:
            opened.setup()
            yield opened
    else:
        with SqliteSaver.from_conn_string(store) as opened:
            yield opened


@asynccontextmanager
async def _async_saver(store):
    if not store:
        yield None
    elif is_postgres(store):
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        async with AsyncPostgresSaver.from_conn_string(store) as opened:
            await opened.setup()
            yield opened
    else:
        async with AsyncSqliteSaver.from_conn_string(store) as opened:
            yield opened


@asynccontextmanager
async def team(script, store):
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    async def ask_worker(task: str) -> str:
        """Finds things."""
        return _answer(await worker.ainvoke(_input(task)))

    async def send(thread, text, photo):
        return _answer(await desk.ainvoke(_input(text, photo), **_settings(thread, store)))

    async with _async_saver(store) as opened:
        worker = _worker(script, look)
        desk = _desk(script, ask_worker, opened)
        yield lambda thread: lambda text, photo=None: send(thread, text, photo)


@contextmanager
def sync_team(script, store):
    def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    def ask_worker(task: str) -> str:
        """Finds things."""
        return _answer(worker.invoke(_input(task)))

    def send(thread, text):
        return _answer(desk.invoke(_input(text), **_settings(thread, store)))

    with saver(store) as opened:
        worker = _worker(script, look)
        desk = _desk(script, ask_worker, opened)
        yield lambda thread: lambda text: send(thread, text)
