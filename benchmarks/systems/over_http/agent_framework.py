"""Microsoft Agent Framework, with the worker called from a tool and no session."""

from contextlib import asynccontextmanager

from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
from script import DESK, WORKER

from . import MODEL, sdk

MODELS = {"chat": OpenAIChatCompletionClient, "responses": OpenAIChatClient}


class Team:
    def __init__(self, desk):
        self.desk = desk

    async def asend(self, text):
        return (await self.desk.run(text)).text

    async def astream(self, text, hear):
        async for update in self.desk.run(text, stream=True):
            piece = update.text
            if piece and not _repeats_answer(update):
                hear(piece)


def _repeats_answer(update):
    """On Responses, the tokens are followed by an update that holds all of the text again."""
    event = update.raw_representation.raw_representation
    return getattr(event, "type", None) == "response.output_text.done"


@asynccontextmanager
async def team(url, api, script, aiohttp=False):
    @tool
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    @tool
    async def ask_worker(task: str) -> str:
        """Finds things."""
        return (await worker.run(task)).text

    async with sdk.client(url, aiohttp) as client:
        model = MODELS[api](model=MODEL, async_client=client)
        worker = Agent(model, WORKER, name="worker", tools=[look])
        yield Team(Agent(model, DESK, name="desk", tools=[ask_worker]))
