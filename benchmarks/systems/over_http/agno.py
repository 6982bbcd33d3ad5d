"""Agno, with the worker called from a tool, no database and no telemetry."""

from contextlib import asynccontextmanager, contextmanager

from agno.agent import Agent
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.run.agent import RunContentEvent
from script import DESK, WORKER

from . import KEY, MODEL, sdk

MODELS = {"chat": OpenAIChat, "responses": OpenAIResponses}


class Team:
    def __init__(self, desk):
        self.desk = desk

    async def asend(self, text):
        return (await self.desk.arun(text, stream=False)).content

    async def astream(self, text, hear):
        async for event in self.desk.arun(text, stream=True):
            if isinstance(event, RunContentEvent) and event.content:
                hear(event.content)

    def send(self, text):
        return self.desk.run(text, stream=False).content

    def stream(self, text, hear):
        for event in self.desk.run(text, stream=True):
            if isinstance(event, RunContentEvent) and event.content:
                hear(event.content)


def _agent(model, instructions, tool):
    return Agent(model=model, instructions=instructions, tools=[tool], telemetry=False)


@asynccontextmanager
async def team(url, api, script, aiohttp=False):
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    async def ask_worker(task: str) -> str:
        """Finds things."""
        return (await worker.arun(task, stream=False)).content

    async with sdk.client(url, aiohttp) as client:
        model = MODELS[api](id=MODEL, base_url=url, api_key=KEY, async_client=client)
        worker = _agent(model, WORKER, look)
        yield Team(_agent(model, DESK, ask_worker))


@contextmanager
def sync_team(url, api, script):
    def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    def ask_worker(task: str) -> str:
        """Finds things."""
        return worker.run(task, stream=False).content

    with sdk.sync_client(url) as client:
        model = MODELS[api](id=MODEL, base_url=url, api_key=KEY, client=client)
        worker = _agent(model, WORKER, look)
        yield Team(_agent(model, DESK, ask_worker))
