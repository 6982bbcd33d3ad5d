"""Measures one system in a process of its own, so that none pays for another's heap.

It reads `[job, arguments]` as JSON lines, and answers each with a line. Times are in milliseconds.
"""

import asyncio
import importlib
import json
import os
import resource
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager

import graphs
from script import Script, text

# No tracing, version check or proxy, whatever the shell says: nothing leaves this machine.
OFFLINE = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "AGNO_TELEMETRY": "false",
    "ENABLE_INSTRUMENTATION": "false",  # Microsoft Agent Framework's
    "LANGCHAIN_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "NO_PROXY": "*",
    "no_proxy": "*",
}
WARM_UP = 3


@contextmanager
def timed(count=1):
    """Gives a dict that, after the block, holds its CPU time in all threads and its wall time."""
    sample = {}
    cpu, wall = time.process_time(), time.perf_counter()
    yield sample
    sample["cpu"] = (time.process_time() - cpu) * 1000 / count
    sample["seconds"] = time.perf_counter() - wall
    sample["wall"] = sample["seconds"] * 1000 / count


def graph(system, shape, sync, count):
    compiled, given, expected = getattr(graphs, shape)(system.api, sync)
    config = {"recursion_limit": 1000}

    async def arun(count):
        return [await compiled.ainvoke(given, config) for _ in range(count)]

    with (
        asyncio.Runner() as runner,
        timed(count * (graphs.STEPS if shape == "loop" else 1)) as took,
    ):
        if sync:
            outputs = [compiled.invoke(given, config) for _ in range(count)]
        else:
            outputs = runner.run(arun(count))
    assert outputs == [expected] * count, outputs
    return took


@contextmanager
def chats(system, script, path, sync):
    """Gives `chat(thread)`, and `play(sends)` which makes one turn with each, in order."""
    if sync:
        with system.sync_team(script, path) as chat:
            yield chat, lambda sends: [send(text("question")) for send in sends]
        return

    async def play(sends):
        return [await send(text("question")) for send in sends]

    with asyncio.Runner() as runner:
        team = system.team(script, path)
        chat = runner.run(team.__aenter__())
        try:
            yield chat, lambda sends: runner.run(play(sends))
        finally:
            runner.run(team.__aexit__(None, None, None))


def turn(system, stored, sync, count):
    """The first turn of `count` chats."""
    script = Script()
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "chats.db") if stored else None
        with chats(system, script, path, sync) as (chat, play):
            sends = [chat(str(thread)) for thread in range(WARM_UP + count)]
            script.check(play(sends[:WARM_UP]))
            with timed(count) as took:
                replies = play(sends[WARM_UP:])
    script.check(replies)
    return took


def long_chat(system, path, sync, turns):
    """Each ten turns of one chat, and then the size of its files."""
    script, tens = Script(), []
    with chats(system, script, path, sync) as (chat, play):
        send = chat("long")
        for done in range(10, turns + 1, 10):
            with timed(10) as took:
                replies = play([send] * 10)
            script.check(replies, earlier=done - 1)
            tens.append(took)
    files = [name for name in (path, f"{path}-wal") if os.path.exists(name)]
    return {"tens": tens, "mb": sum(map(os.path.getsize, files)) / 1e6}


def reopen(system, path, sync, turns):
    """One more turn of a long chat. It must be this process's first job."""
    script = Script()
    with timed() as took, chats(system, script, path, sync) as (chat, play):
        replies = play([chat("long")])
    script.check(replies, earlier=turns)
    return took


def crowd(system, count, delay):
    """Many chats at once. It must be this process's only job, for the peak of memory."""
    script = Script(delay)

    async def run():
        async with system.team(script, None) as chat:
            script.check([await chat("first")(text("question"))])
            with timed() as took:
                turns = (chat(str(thread))(text("question")) for thread in range(count))
                replies = await asyncio.gather(*turns)
        script.check(replies)
        return took

    took = asyncio.run(run())
    unit = 1 if sys.platform == "darwin" else 1024
    return {**took, "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6}


def request(system, url, length, count):
    """Requests whose messages are all new, so that nothing cached can help."""
    from server import digest

    roles = ["system", *["user", "assistant"] * (length // 2 - 1), "user"]
    histories = [[(role, text(role)) for role in roles] for _ in range(count)]

    async def run():
        async with system.requester(url) as (message, send):
            await send([message("user", "Open the connection.")])
            requests = [[message(*pair) for pair in history] for history in histories]
            with timed(count) as took:
                replies = [await send(messages) for messages in requests]
        assert replies == [digest(history) for history in histories]
        return took

    return asyncio.run(run())


def serve(module, jobs):
    """Imports a system, and runs the jobs that are asked for until standard input closes."""
    os.environ.update(OFFLINE)
    with timed() as imports:
        system = importlib.import_module(module)
    warnings.simplefilter("ignore", DeprecationWarning)
    by_name = {job.__name__: job for job in jobs}
    for line in sys.stdin:
        job, arguments = json.loads(line)
        print(json.dumps({**by_name[job](system, **arguments), "imports": imports}), flush=True)


if __name__ == "__main__":
    serve(f"systems.{sys.argv[1]}", (graph, turn, long_chat, reopen, crowd, request))
