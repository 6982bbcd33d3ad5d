"""A desk with staff, finance and deadlines, whose model can be held in the middle of a reply."""

import asyncio
import threading
from contextlib import contextmanager

from server_kit import SECRET, bearer, eventually, parsed

from handoffgraph import Agent, AIMessage, Staff, ToolContext, tool, wait_for
from handoffgraph.testing import FunctionModel, call

TOOLS = ("large", "timed", "confirm", "parcel", "wire", "pay")
HOUR = 3600


class Bank(Agent):
    """Calls the tool that the customer names, and otherwise echoes.

    While `release` is clear, each reply stops after its first token. With `fails`, it then fails.
    """

    handoffs = (Staff("billing", description="People."),)

    def __init__(self):
        super().__init__(model=self)
        self.paid = []
        self.fails = False
        self.release = threading.Event()
        self.release.set()

    async def complete(self, request, listener):
        last = request.messages[-1]
        if last.type == "human" and last.text in TOOLS:
            return await FunctionModel(lambda _: call(last.text, cents=900)).complete(
                request, listener
            )
        if last.text == "person":
            transfer = call("transfer_to_billing", reason=SECRET)
            return await FunctionModel(lambda _: transfer).complete(request, listener)
        words = ("You said ", last.text) if last.type == "human" else ("All ", "done.")
        listener.text(words[0])
        while not self.release.is_set():
            await asyncio.sleep(0.01)
        if self.fails:
            raise ValueError(SECRET)
        listener.text(words[1])
        return AIMessage("".join(words))

    @tool(approval=True, approver="finance", approvals=2, prompt="We are checking.")
    def large(self, ctx: ToolContext, cents: int) -> str:
        self.paid.append((cents, ctx.context))
        return SECRET

    @tool(approval=True, expires=HOUR)
    def timed(self, cents: int) -> str:
        self.paid.append(cents)
        return SECRET

    @tool(approval=True, approver="user", prompt="Sure?", expires=HOUR)
    def confirm(self, cents: int) -> str:
        self.paid.append(cents)
        return SECRET

    @tool(read_only=True)
    def parcel(self, ctx: ToolContext, cents: int) -> str:
        self.paid.append((wait_for("parcel:17", prompt="We await your parcel."), ctx.context))
        return SECRET

    @tool
    def wire(self, cents: int) -> str:
        raise TimeoutError(SECRET)

    @tool(receipt=lambda ctx, args, result: "You were paid 9.00.")
    def pay(self, cents: int) -> str:
        self.paid.append(cents)
        return SECRET


def post(desk, who, route, thread="t", **body):
    return desk.call(who, f"api/{route}", {"thread": thread, **body})


def view(desk, who="ann", thread="t"):
    return desk.call(who, "api/chat", thread=thread).json()


def at_rest(desk):
    """Return Ann's view, once no turn runs."""
    eventually(lambda: not view(desk)["running"])
    return view(desk)


def said(shown):
    return [message["text"] for message in shown["messages"]]


def actors(saver, kind):
    return [entry.actor for entry in saver.audit("t") if entry.kind == kind]


class Page:
    """What a customer's page makes of a live stream."""

    def __init__(self, response):
        self._events = parsed(response.iter_lines())
        self.heard = []
        self.view = None
        self.drafts = {}

    def until(self, check):
        while not (self.view and check(self)):
            self._take(next(self._events))

    def until_draft(self, text):
        self.until(lambda page: list(page.drafts.values()) == [text])

    def until_view(self, **fields):
        self.until(lambda page: fields.items() <= page.view.items())

    def _take(self, event):
        assert SECRET not in str(event)
        self.heard.append(event)
        if event["type"] == "view":
            self.view = event
        elif event["type"] == "text_reset" or (event["type"] == "text" and event["seq"]):
            self.drafts.pop(event["message_id"], None)
        elif event["type"] == "text":
            so_far = self.drafts.get(event["message_id"], "")
            self.drafts[event["message_id"]] = so_far + event["text"]


@contextmanager
def page_of(desk, who="ann", thread="t"):
    query = {"thread": thread, "live": "true"}
    with desk.stream("GET", "api/events", params=query, headers=bearer(who)) as response:
        page = Page(response)
        page.until(lambda _: True)
        yield page
