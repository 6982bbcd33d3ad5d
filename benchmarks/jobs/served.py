"""Requests to handoffgraph's server. Its ASGI app is called directly, so no client is timed."""

import asyncio
import json
from contextlib import contextmanager
from uuid import uuid4

from clock import mean, timed
from script import Script, text

from .teams import Replies, refunding_desk

CUSTOMER = "ann"
SHOWN_TURNS = 20


@contextmanager
def _serving(system, script, path, role):
    """Gives a new app on the store, with the saver and the agent behind it."""
    desk = system.standard_team(script, system.Model(script))
    caller = system.api.Identity(CUSTOMER, role=role)
    with system.saver(path) as saver:
        yield system.api.create_app(desk, saver, authenticate=lambda request: caller), saver, desk


async def _request(app, url, body=b""):
    """Returns the status and the body of the response. A request with a body is a POST."""
    path, _, query = url.partition("?")
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "method": "POST" if body else "GET",
        "scheme": "http",
        "path": path,
        "query_string": query.encode(),
        "headers": [
            (b"host", b"127.0.0.1"),
            (b"content-type", b"application/json"),
            (b"content-length", str(len(body)).encode()),
        ],
    }
    received = asyncio.Queue()
    received.put_nowait({"type": "http.request", "body": body})
    sent = []

    async def send(message):
        sent.append(message)

    await app(scope, received.get, send)
    return sent[0]["status"], b"".join(message.get("body", b"") for message in sent)


async def _get(app, url):
    status, body = await _request(app, url)
    assert status == 200, (url, status, body)
    return json.loads(body)


def _run_input(history=()):
    message = {"id": str(uuid4()), "role": "user", "content": text("question")}
    run = {"threadId": "0", "runId": str(uuid4()), "messages": [*history, message]}
    return json.dumps(run).encode()


def _answer(stream):
    """Returns the text that a run streamed, and fails unless the run finished."""
    lines = [line for line in stream.splitlines() if line.startswith(b"data:")]
    events = [json.loads(line.removeprefix(b"data:")) for line in lines]
    assert events[-1]["type"] == "RUN_FINISHED", events[-1]
    return "".join(event["delta"] for event in events if event["type"] == "TEXT_MESSAGE_CONTENT")


def runs(system, path, turns, count):
    """The mean of `count` AG-UI runs by the owner of a long chat, after one that opens it."""
    script = Script()

    async def run(app, earlier):
        body = _run_input()
        with timed() as took:
            status, stream = await _request(app, "/agent", body)
        assert status == 200, stream
        script.check([_answer(stream)], earlier)
        return took | {"bytes": len(stream)}

    async def run_all(app):
        await run(app, turns)
        return [await run(app, turns + number) for number in range(1, count + 1)]

    with _serving(system, script, path, "user") as (app, saver, desk):
        _claim(script, desk, saver)
        samples = asyncio.run(run_all(app))
    return mean(samples) | {"bytes": sum(sample["bytes"] for sample in samples) / count}


def run_with_history(system, path, turns):
    """One run whose client posts the chat, as AG-UI clients do, and posts it twice over.

    Once would fit the default limit on a body even at 2,000 turns, and so would prove nothing.
    """
    script = Script()
    with _serving(system, script, path, "user") as (app, saver, desk):
        history = [
            {"id": str(uuid4()), "role": message.role, "name": "desk", "content": message.text}
            for message in _claim(script, desk, saver).history() * 2
        ]
        assert len(history) > 4 * turns
        body = _run_input(history)
        status, stream = asyncio.run(_request(app, "/agent", body))
    if status == 200:
        script.check([_answer(stream)], turns)
    return {"status": status, "bytes": len(body)}


def _claim(script, desk, saver):
    chat = desk.chat("0", saver, metadata={"owner": CUSTOMER})
    script.check([chat.send(text("question")).text])
    return chat


def thread_page(system, path, turns, count):
    """What the console asks for to show a long chat, on `count` servers that have not met it.

    Each has shown another thread. The chat grows by a turn after each.
    """
    script = Script()

    async def show(app, thread):
        return await _get(app, f"/api/thread?thread={thread}&turns={SHOWN_TURNS}")

    async def show_both(app, other):
        await show(app, other)
        with timed() as took:
            page = await show(app, "0")
        return took, page

    samples = []
    for earlier in range(turns, turns + count):
        with _serving(system, script, path, "operator") as (app, saver, desk):
            other = uuid4().hex
            script.check([desk.chat(other, saver).send(text("question")).text])
            took, page = asyncio.run(show_both(app, other))
            assert len(page["turns"]) == SHOWN_TURNS
            script.check([desk.chat("0", saver).send(text("question")).text], earlier)
        samples.append(took)
    return mean(samples)


def fill_inbox(system, path, threads, waiting):
    """Makes `threads` chats of one short turn, of which `waiting`, evenly spread, are paused."""
    api = system.api
    answers = (api.AIMessage(text("answer")) for _ in range(threads))
    plain = api.Agent(name="desk", model=Replies(*answers))
    stride = threads // waiting

    async def fill(saver):
        for _ in range(waiting):
            agents = [refunding_desk(api, 1, []), *[plain] * (stride - 1)]
            chats = [agent.chat(uuid4().hex, saver) for agent in agents]
            await asyncio.gather(*(chat.asend(text("question")) for chat in chats))

    with system.saver(path) as saver:
        asyncio.run(fill(saver))
    return {}


def inbox(system, path, waiting, count):
    """The console's inbox, `count` times, as its page polls it."""

    async def poll(app):
        await _get(app, "/api/me")
        with timed(count) as took:
            pages = [await _get(app, "/api/inbox") for _ in range(count)]
        assert all(len(page["items"]) == waiting for page in pages)
        return took

    with _serving(system, Script(), path, "operator") as (app, _, _):
        return asyncio.run(poll(app))
