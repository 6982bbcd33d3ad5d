"""The floor: a bare asyncio loop over dicts, with no validation and no recovery."""

import json
from contextlib import asynccontextmanager, closing

from .table import Table


async def _run(script, agent, messages):
    while True:
        move = await script.amove(agent, messages[-1]["content"], len(messages))
        if not move.tool:
            messages.append({"role": "assistant", "content": move.text})
            return move.text
        if move.tool == "look":
            result = script.look(**move.arguments)
        else:
            task = {"role": "user", "content": move.arguments["task"]}
            result = await _run(script, "worker", [task])
        messages.append({"role": "assistant", "call": vars(move)})
        messages.append({"role": "tool", "id": move.id, "content": result})


@asynccontextmanager
async def team(script, path):
    async def send(thread, text):
        history = table.read(thread, json.loads)
        messages = [*history, {"role": "user", "content": text}]
        answer = await _run(script, "desk", messages)
        table.append(thread, lambda: json.dumps(messages[len(history) :]))
        return answer

    with closing(Table(path)) as table:
        yield lambda thread: lambda text: send(thread, text)
