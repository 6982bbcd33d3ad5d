"""pydantic-ai, with the worker called from a tool."""

from contextlib import asynccontextmanager

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from script import DESK, WORKER

from . import MODEL, sdk

MODELS = {"chat": OpenAIChatModel, "responses": OpenAIResponsesModel}


class Team:
    def __init__(self, desk):
        self.desk = desk

    async def asend(self, text):
        return (await self.desk.run(text)).output

    async def astream(self, text, hear):
        async with self.desk.run_stream(text) as result:
            # By default it would gather the tokens of each 100 ms into one piece.
            async for piece in result.stream_text(delta=True, debounce_by=None):
                hear(piece)


@asynccontextmanager
async def team(url, api, script, aiohttp=False):
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    async def ask_worker(task: str) -> str:
        """Finds things."""
        return (await worker.run(task)).output

    async with sdk.client(url, aiohttp) as client:
        model = MODELS[api](MODEL, provider=OpenAIProvider(openai_client=client))
        worker = Agent(model, name="worker", instructions=WORKER, tools=[look])
        yield Team(Agent(model, name="desk", instructions=DESK, tools=[ask_worker]))
