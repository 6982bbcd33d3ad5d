"""A desk whose model does what the user's last message says, and workers on threads."""

import asyncio
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypedDict

from pydantic import BaseModel
from temporalio.client import Client

from handoffgraph import Agent, Supervisor, ToolContext, tool
from handoffgraph.temporal import arun_worker, remote, timer_workflow, workflow
from handoffgraph.testing import FunctionModel, call, say


class Quote(BaseModel):
    cents: int


@tool(approval=True)
def pay(cents: int) -> str:
    """Pay."""
    return f"paid {cents}"


@tool
def look(ctx: ToolContext) -> str:
    """Look."""
    return f"{ctx.context} {ctx.shared}"


@tool
async def hold(folder: str) -> str:
    """Wait for a file."""
    with (Path(folder) / "began").open("a") as began:
        began.write("x")
    while not (Path(folder) / "go").exists():
        await asyncio.sleep(0.02)
    return "held"


def obey(request):
    last = request.messages[-1]
    if request.agent == "quoter":
        return say(Quote(cents=7))
    if last.role == "tool":
        return f"Result: {last.text}"
    word, _, rest = last.text.partition(" ")
    return {
        "pay": ["One moment. ", call("pay", cents=5)],
        "look": call("look"),
        "hold": call("hold", folder=rest),
        "quote": call("transfer_to_quoter"),
        "fail": RuntimeError(f"broken {rest}"),
    }.get(word, f"You said {last.content}")


class Desk(Supervisor):
    model = FunctionModel(obey)
    agents = (Agent(name="quoter", output=Quote),)
    handoffs = ("quoter",)
    tools = (pay, look, hold)

    class Shared(TypedDict, total=False):
        tier: str


def owner(thread):
    return f"for {thread.metadata.get('owner')}"


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Site(ExitStack):
    """One task queue. Its workers stop when it closes."""

    def __init__(self, saver, address):
        super().__init__()
        self.saver, self.address, self.queue = saver, address, uuid.uuid4().hex

    def chat(self, agent=None, timeout=20, **options):
        far = remote(
            agent or Desk(), self.saver, self.address, task_queue=self.queue, timeout=timeout
        )
        return far.chat(**options)

    def work(self, agent=None, **options):
        self.enter_context(self._working(agent or Desk(), options))

    @contextmanager
    def _working(self, agent, options):
        ready, done = threading.Event(), threading.Event()

        async def main():
            stop = asyncio.Event()
            given = {"task_queue": self.queue, "drain_seconds": 1, "on_ready": ready.set, **options}
            work = asyncio.create_task(
                arun_worker(agent, self.saver, self.address, stop=stop, **given)
            )
            await asyncio.to_thread(done.wait)
            stop.set()
            await work

        thread = threading.Thread(target=lambda: asyncio.run(main()), daemon=True)
        thread.start()
        try:
            assert ready.wait(20)
            yield
        finally:
            done.set()
            thread.join(20)

    def inbox(self, chat):
        sql = "SELECT content FROM hg_inbox WHERE thread_id = ?"
        return self.saver.store.query(sql, (chat.thread_id,))

    def end_workflow(self, chat, how="terminate"):
        """Terminate or cancel a chat's workflow, or with no chat the timer, as an operator can."""
        name = timer_workflow.workflow_id(self.queue)
        if chat:
            name = workflow.workflow_id(self.queue, chat.thread_id)

        async def end():
            client = await Client.connect(self.address)
            await getattr(client.get_workflow_handle(name), how)()

        asyncio.run(end())

    def runs(self, of="thread"):
        """The status and history of each of this queue's runs of a "thread" or of the "timer"."""
        query = f"TaskQueue = '{self.queue}' AND WorkflowType = 'handoffgraph.{of}'"

        async def read():
            client = await Client.connect(self.address)
            return [
                (
                    run.status.name,
                    await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history(),
                )
                async for run in client.list_workflows(query)
            ]

        return asyncio.run(read())
