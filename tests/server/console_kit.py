"""A desk at which a customer's message makes any kind of item, and the people who staff it."""

import sqlite3
from contextlib import closing, suppress
from datetime import timedelta

from starlette.testclient import TestClient

from handoffgraph import (
    Agent,
    Staff,
    UnknownOutcomeError,
    tool,
    wait_for,
)
from handoffgraph.server import Identity, create_app
from handoffgraph.testing import FunctionModel, call

PEOPLE = {
    "maya": Identity("maya", "operator"),
    "omar": Identity("omar", "operator"),
    "fay": Identity("fay", roles=["finance"]),
    "finn": Identity("finn", roles=["finance"]),
    "bill": Identity("bill", roles=["billing"]),
    "ann": Identity("ann"),
}


class Crash(BaseException):
    """Ends a run as a process's death does: with no entry that says so."""


class Office(Agent):
    """Calls the tool that the customer names, and otherwise says "Noted."."""

    handoffs = (Staff("billing", description="For people."),)

    def __init__(self):
        super().__init__(model=FunctionModel(self.step))
        self.paid = []
        self.is_down = True

    def step(self, request):
        last = request.messages[-1]
        if last.type != "human":
            return "Done."
        if last.text == "fail" and self.is_down:
            raise OSError("The model is down.")
        if last.text == "person":
            return call("transfer_to_billing", reason="They ask for a person.")
        if last.text in ("refund", "large", "confirm", "wire", "crash", "parcel"):
            return call(last.text, cents=900)
        return "Noted."

    def pay(self, cents):
        self.paid.append(cents)
        return f"Paid {cents}."

    @tool(approval=True, prompt="A colleague is checking.")
    def refund(self, cents: int) -> str:
        return self.pay(cents)

    @tool(approval=True, approver="finance", approvals=2, expires=timedelta(hours=1))
    def large(self, cents: int) -> str:
        return self.pay(cents)

    @tool(approval=True, approver="user")
    def confirm(self, cents: int) -> str:
        return self.pay(cents)

    @tool
    def wire(self, cents: int) -> str:
        raise UnknownOutcomeError("The bank did not answer.")

    @tool
    def crash(self, cents: int) -> str:
        raise Crash

    @tool
    def parcel(self, cents: int) -> str:
        return self.pay(wait_for("parcel", timeout=timedelta(days=3)))

    def begin(self, saver, thread, text, **metadata):
        """Return the chat of one of ann's threads, once it has taken a message."""
        chat = self.chat(thread, saver, metadata={"owner": "ann", **metadata})
        with suppress(Crash, OSError):
            chat.send(text)
        return chat


class Console:
    """Asks an app's routes as any of `PEOPLE`."""

    def __init__(self, agent, saver):
        app = create_app(agent, saver, authenticate=lambda r: PEOPLE.get(r.headers.get("who")))
        self.http = TestClient(app, base_url="http://127.0.0.1")

    def status(self, route, who="maya", **query):
        return self.http.get(f"/api/{route}", params=query, headers={"who": who}).status_code

    def get(self, route, who="maya", **query):
        response = self.http.get(f"/api/{route}", params=query, headers={"who": who})
        assert response.status_code == 200, response.text
        return response.json()

    def next(self, who, **wanted):
        return self.http.post("/api/next", json=wanted, headers={"who": who}).json()["item"]

    def card(self, row, who="maya", **more):
        """Return an item's card, asked for as a page that has shown its row does."""
        shown = {name: row[name] for name in ("id", "thread", "kind", "key", "name") if row[name]}
        return self.get("card", who, **shown, **more)

    def only(self, who="maya", **query):
        [row] = self.get("inbox", who, **query)["items"]
        return row


def damage(path, seq=None):
    """Change an entry of a SQLite file's first thread: by default its last, which all must read."""
    with closing(sqlite3.connect(path)) as db, db:
        [(last,)] = db.execute("SELECT head FROM hg_threads WHERE n = 1")
        seq = seq or last
        db.execute("UPDATE hg_entries SET actor = 'other' WHERE seq = ? AND thread = 1", [seq])
