"""A small shop behind a real server on loopback, mounted in FastAPI."""

import json
import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn
from fastapi import FastAPI

from handoffgraph import Agent, AIMessage, Identity, ToolContext, create_app, interrupt, tool
from handoffgraph.testing import FunctionModel, call

SECRET = "s3cret-detail"
RECEIPT = "An action was completed."
ROLES = {
    "fay": ["finance"],
    "fred": ["finance"],
    "flo": ["finance"],
    "bill": ["billing"],
    "bea": ["billing"],
    "pia": ["premium", "user", "signal"],
}


def authenticate(request):
    name = request.headers.get("authorization", "").removeprefix("Bearer ")
    if name in ROLES:
        return Identity(name, "user", f"context of {name}", ROLES[name])
    if name not in ("ann", "bob", "ops", "oli"):
        return None
    return Identity(name, "operator" if name in ("ops", "oli") else "user", f"context of {name}")


class Shop(Agent):
    """Calls the tool that the customer names, and otherwise echoes."""

    def __init__(self):
        super().__init__(model=self)
        self.ran, self.requests = [], []
        self.entered, self.release = threading.Event(), threading.Event()

    async def complete(self, request, listener):
        self.requests.append(request)
        last = request.messages[-1]
        if last.text == "fail":
            raise ValueError(SECRET)
        if last.text == "flaky":
            listener.text("Wro")
            listener.retry(OSError(SECRET))
            listener.text("Right")
            return AIMessage("Right")
        return await FunctionModel(self.step).complete(request, listener)

    def step(self, request):
        last = request.messages[-1]
        if last.text in ("refund", "confirm", "ask", "slow") and last.type == "human":
            return call(last.text, cents=900)
        if "ponder" in last.text:
            assert self.release.wait(30)
        return f"You said {last.text}" if last.type == "human" else "All done."

    @tool(approval=True, prompt="A colleague is checking.")
    def refund(self, ctx: ToolContext, cents: int) -> str:
        self.ran.append((cents, ctx.context, ctx.approved_by))
        return SECRET

    @tool(approval=True, approver="user", prompt="Are you sure?")
    def confirm(self, cents: int) -> str:
        self.ran.append(cents)
        return SECRET

    @tool
    def ask(self, cents: int) -> str:
        self.ran.append(interrupt("Which card?"))
        return SECRET

    @tool
    def slow(self, ctx: ToolContext, cents: int) -> str:
        ctx.progress("Working")
        self.entered.set()
        assert self.release.wait(30)
        self.ran.append("slow")
        return SECRET


def mounted(agent, saver=None, **options):
    options.setdefault("thread_context", lambda thread: f"context of {thread.metadata['owner']}")
    app = FastAPI()
    app.mount("/desk", create_app(agent, saver, authenticate=authenticate, **options))
    return app


def listening(port=0):
    """Return a socket on loopback whose responses do not wait 40 ms for an acknowledgement."""
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def served(agent, saver=None, **options):
    config = uvicorn.Config(mounted(agent, saver, **options), log_config=None, ws="none")
    server = uvicorn.Server(config)
    with listening() as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with Desk(f"http://127.0.0.1:{listener.getsockname()[1]}/desk/") as desk:
                yield desk
        finally:
            if hasattr(agent, "release"):
                agent.release.set()
            server.should_exit = True
            thread.join(30)


def run_input(text=None, thread="t", id=None, **more):
    messages = [{"id": id or f"id-{text}", "role": "user", "content": text}] if text else []
    return {"threadId": thread, "runId": "r", "messages": messages, **more}


def bearer(who):
    return {"Authorization": f"Bearer {who}"}


def parsed(lines):
    return (json.loads(line[6:]) for line in lines if line.startswith("data: "))


def texts(events):
    snapshots = [event for event in events if event["type"] == "MESSAGES_SNAPSHOT"]
    return [message["content"] for message in snapshots[-1]["messages"]]


def eventually(check):
    deadline = time.monotonic() + 20
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Desk(httpx2.Client):
    def __init__(self, url):
        super().__init__(base_url=url, trust_env=False, timeout=20)

    def call(self, who, path, body=None, **query):
        method = "GET" if body is None else "POST"
        return self.request(method, path, json=body, params=query, headers=bearer(who))

    def run(self, who, *args, **options):
        response = self.call(who, "agent", run_input(*args, **options))
        assert response.status_code == 200, response.text
        assert SECRET not in response.text
        return list(parsed(response.text.split("\n")))

    def open_run(self, who, *args, **options):
        return self.stream("POST", "agent", json=run_input(*args, **options), headers=bearer(who))

    def follow(self, who, thread="t", **headers):
        headers |= bearer(who)
        return self.stream("GET", "api/events", params={"thread": thread}, headers=headers)

    def pause(self):
        return self.call("ops", "api/chat", thread="t").json()["pauses"][0]["id"]

    def answer(self, who, id, **answer):
        return self.call(who, "api/answer", {"thread": "t", "id": id, **answer})
