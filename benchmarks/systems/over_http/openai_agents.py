"""openai-agents, with the worker called from a tool, no session and no tracing."""

from contextlib import asynccontextmanager

from script import DESK, WORKER

import agents

from . import MODEL, sdk

agents.set_tracing_disabled(True)

MODELS = {"chat": agents.OpenAIChatCompletionsModel, "responses": agents.OpenAIResponsesModel}


class Team:
    def __init__(self, desk):
        self.desk = desk

    async def asend(self, text):
        return (await agents.Runner.run(self.desk, text)).final_output

    async def astream(self, text, hear):
        async for event in agents.Runner.run_streamed(self.desk, text).stream_events():
            if event.type != "raw_response_event":
                continue
            if event.data.type == "response.output_text.delta":
                hear(event.data.delta)


@asynccontextmanager
async def team(url, api, script, aiohttp=False):
    @agents.function_tool
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    @agents.function_tool
    async def ask_worker(task: str) -> str:
        """Finds things."""
        return (await agents.Runner.run(worker, task)).final_output

    async with sdk.client(url, aiohttp) as client:
        model = MODELS[api](MODEL, client)
        worker = agents.Agent("worker", instructions=WORKER, model=model, tools=[look])
        yield Team(agents.Agent("desk", instructions=DESK, model=model, tools=[ask_worker]))
