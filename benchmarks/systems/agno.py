"""Agno, with the worker called from a tool, its own database classes and no telemetry."""

import json
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.media import Image
from agno.models.base import Model as BaseModel
from agno.models.response import ModelResponse
from script import DESK, WORKER

from . import is_postgres

ALL_TURNS = 1_000_000
"""By default its model is shown only the last three."""


@dataclass
class Model(BaseModel):
    script: Any = None

    def invoke(self, messages, **settings):
        return _response(self.script.move(self.id, messages[-1].content, len(messages)))

    async def ainvoke(self, messages, **settings):
        return _response(await self.script.amove(self.id, messages[-1].content, len(messages)))

    def _unused(self, *arguments, **settings):
        raise NotImplementedError("The standard turn does not stream, and has nothing to parse.")

    invoke_stream = ainvoke_stream = _unused
    _parse_provider_response = _parse_provider_response_delta = _unused


def _response(move):
    if not move.tool:
        return ModelResponse(role="assistant", content=move.text)
    function = {"name": move.tool, "arguments": json.dumps(move.arguments)}
    call = {"id": move.id, "type": "function", "function": function}
    return ModelResponse(role="assistant", tool_calls=[call])


def _agent(script, name, instructions, tool, **settings):
    model = Model(id=name, script=script)
    return Agent(model=model, instructions=instructions, tools=[tool], telemetry=False, **settings)


@contextmanager
def _history(store):
    """Gives the supervisor's settings. Async runs use these classes too, as they cost less."""
    if not store:
        yield {}
        return
    if is_postgres(store):
        from agno.db.postgres import PostgresDb

        db = PostgresDb(db_url=store.replace("postgresql:", "postgresql+psycopg:"))
    else:
        db = SqliteDb(db_file=store)
    yield {"db": db, "add_history_to_context": True, "num_history_runs": ALL_TURNS}
    db.close()


@asynccontextmanager
async def team(script, store):
    async def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    async def ask_worker(task: str) -> str:
        """Finds things."""
        return (await worker.arun(task)).content

    async def send(thread, text, photo):
        images = [Image(content=photo, format="jpeg")] if photo else None
        return (await desk.arun(text, session_id=thread, images=images)).content

    with _history(store) as settings:
        worker = _agent(script, "worker", WORKER, look)
        desk = _agent(script, "desk", DESK, ask_worker, **settings)
        yield lambda thread: lambda text, photo=None: send(thread, text, photo)


@contextmanager
def sync_team(script, store):
    def look(page: int) -> str:
        """Read a page."""
        return script.look(page)

    def ask_worker(task: str) -> str:
        """Finds things."""
        return worker.run(task).content

    with _history(store) as settings:
        worker = _agent(script, "worker", WORKER, look)
        desk = _agent(script, "desk", DESK, ask_worker, **settings)
        yield lambda thread: lambda text: desk.run(text, session_id=thread).content
