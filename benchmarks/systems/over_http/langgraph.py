"""LangGraph through `create_agent`, with the worker called from a tool and no checkpointer."""

from contextlib import asynccontextmanager, contextmanager

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI
from script import DESK, WORKER

from . import KEY, MODEL, sdk


class Team:
    def __init__(self, agent):
        self.agent = agent

    async def asend(self, text):
        return (await self.agent.ainvoke(_input(text)))["messages"][-1].text

    async def astream(self, text, hear):
        async for message, _ in self.agent.astream(_input(text), stream_mode="messages"):
            _pass_on(message, hear)

    def send(self, text):
        return self.agent.invoke(_input(text))["messages"][-1].text

    def stream(self, text, hear):
        for message, _ in self.agent.stream(_input(text), stream_mode="messages"):
            _pass_on(message, hear)


def _input(text):
    return {"messages": [("user", text)]}


def _pass_on(message, hear):
    if isinstance(message, AIMessageChunk) and (piece := message.text):
        hear(piece)


def _teams(url, api, look, ask_worker, **client):
    """Returns the supervisor and the worker."""
    settings = {
        "model": MODEL,
        "base_url": url,
        "api_key": KEY,
        "use_responses_api": api == "responses",
        "stream_chunk_timeout": None,  # saves a timer for each token
        "http_socket_options": (),  # or it warns of a proxy, on seeing NO_PROXY
        **client,
    }
    desk = create_agent(ChatOpenAI(**settings), [ask_worker], system_prompt=DESK)
    # The worker would otherwise stream whenever the graph above it does.
    unstreamed = ChatOpenAI(**settings, disable_streaming=True)
    worker = create_agent(unstreamed, [look], system_prompt=WORKER)
    return Team(desk), Team(worker)


@asynccontextmanager
async def team(url, api, script, aiohttp=False):
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    async def ask_worker(task: str) -> str:
        """Finds things."""
        return await worker.asend(task)

    async with sdk.http_client(aiohttp) as client:
        desk, worker = _teams(url, api, look, ask_worker, http_async_client=client)
        yield desk


@contextmanager
def sync_team(url, api, script):
    def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    def ask_worker(task: str) -> str:
        """Finds things."""
        return worker.send(task)

    with sdk.sync_http_client() as client:
        desk, worker = _teams(url, api, look, ask_worker, http_client=client)
        yield desk
