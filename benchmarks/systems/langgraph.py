"""LangGraph with langgraph-supervisor."""

from contextlib import asynccontextmanager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Send
from langgraph_supervisor import create_supervisor
from script import DESK, WORKER

api = SimpleNamespace(END=END, START=START, Send=Send, StateGraph=StateGraph)


class Model(BaseChatModel):
    script: Any
    agent: str

    @property
    def _llm_type(self):
        return "fake"

    def bind_tools(self, tools, **settings):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        return _result(self.script.move(self.agent, messages[-1].content, len(messages)))

    async def _agenerate(self, messages, stop=None, run_manager=None, **settings):
        return _result(await self.script.amove(self.agent, messages[-1].content, len(messages)))


def _result(move):
    call = {"name": move.tool, "args": move.arguments, "id": move.id}
    if move.tool == "ask_worker":  # its handoff tool takes no task
        call.update(name="transfer_to_worker", args={})
    message = AIMessage(move.text, tool_calls=[call] if move.tool else [])
    return ChatResult(generations=[ChatGeneration(message=message)])


def _graph(script, saver):
    def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    async def alook(page: int) -> str:
        return script.look(page)

    tools = [StructuredTool.from_function(look, alook)]
    worker = create_react_agent(
        Model(script=script, agent="worker"), tools, prompt=WORKER, name="worker"
    )
    return create_supervisor(
        [worker],
        model=Model(script=script, agent="desk"),
        prompt=DESK,
        add_handoff_back_messages=False,  # two fewer messages to store in each turn
    ).compile(checkpointer=saver)


def _arguments(thread, text, path):
    stored = {"config": {"configurable": {"thread_id": thread}}, "durability": "sync"}
    return {"input": {"messages": [("user", text)]}, **(stored if path else {})}


@asynccontextmanager
async def team(script, path):
    async def send(thread, text):
        return (await graph.ainvoke(**_arguments(thread, text, path)))["messages"][-1].content

    async with AsyncSqliteSaver.from_conn_string(path) if path else nullcontext() as saver:
        graph = _graph(script, saver)
        yield lambda thread: lambda text: send(thread, text)


@contextmanager
def sync_team(script, path):
    def send(thread, text):
        return graph.invoke(**_arguments(thread, text, path))["messages"][-1].content

    with SqliteSaver.from_conn_string(path) if path else nullcontext() as saver:
        graph = _graph(script, saver)
        yield lambda thread: lambda text: send(thread, text)
