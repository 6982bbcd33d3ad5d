"""A stored file of journal format 1, which every later version must open.

`python tests/journal/test_format_1.py` wrote it. Never write it again for a released format.
"""

import datetime as dt
import operator
import shutil
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, TypedDict
from uuid import UUID

import pytest
from pydantic import BaseModel

from handoffgraph import (
    START,
    Agent,
    Approve,
    Command,
    SqliteSaver,
    StateGraph,
    Supervisor,
    interrupt,
    once,
    tool,
    verify_export,
)
from handoffgraph.testing import ScriptedModel, call, say

STORED = Path(__file__).with_name("format_1.sqlite")
GRAPH = {"configurable": {"thread_id": "graph"}}


class Plan(Enum):
    ANNUAL = "annual"


class Order(BaseModel):
    plan: Plan
    notes: list[str] = []


class State(TypedDict):
    log: Annotated[list[str], operator.add]
    order: Order
    values: dict[str, Any]


VALUES = {
    "json": [None, True, 1, 1.5, "a\0b", {"$": "tuple"}],
    "containers": [(1,), {2}, frozenset({3}), {4: b"\xff"}],
    "numbers": [2**70, float("inf"), Decimal("9.90"), UUID(int=5)],
    "times": [dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, tzinfo=dt.UTC), dt.timedelta(1)],
    "long": "long text " * 10,
}


def graph(saver, effects):
    def note(state):
        state["order"].notes.append("checked")
        return {"log": ["note"], "order": state["order"], "values": state["values"] | {"n": 1}}

    def gate(state):
        once("hold", effects.append, "hold")
        return {"log": [interrupt("Pay?")]}

    child = StateGraph(State).add_sequence([note, gate]).add_edge(START, "note").compile()
    parent = StateGraph(State).add_node("child", lambda state: child.invoke(state))
    return parent.add_edge(START, "child").compile(saver)


class Checker(Agent):
    output = Order


class Payer(Agent):
    class Scratch(BaseModel):
        notes: list[str] = []

    @tool
    def note(self, ctx, text: str):
        ctx.scratch.notes.append(text)

    @tool(approval=True)
    def pay(self, ctx, cents: int):
        ctx.context.append((cents, ctx.scratch.notes, ctx.outputs(Checker)))


def desk(*steps):
    model = ScriptedModel(*steps)
    return Supervisor(name="desk", agents=(Checker, Payer), handoffs=("payer",), model=model)


def write():
    STORED.unlink(missing_ok=True)
    with SqliteSaver(STORED) as saver:
        graph(saver, []).invoke({"order": Order(plan="annual"), "values": VALUES}, GRAPH)
        team = desk(
            *(call("ask_checker", task="17"), say(Order(plan="annual")), say("It is annual.")),
            *(call("transfer_to_payer"), call("note", text="asked"), call("pay", cents=900)),
        )
        chat = team.chat("chat", saver, metadata={"tenant": "acme"})
        chat.send("Check 17", message_id="first")
        chat.send("Refund it")
        desk(say("Hello.")).chat("erased", saver).send("Hi")
        saver.erase("erased", actor="privacy")
    with SqliteSaver(STORED, audit_key="key") as saver:
        desk(say("Hello.")).chat("keyed", saver).send("Hi")


@pytest.fixture
def copy(tmp_path):
    return shutil.copy(STORED, tmp_path)


def test_a_graph_paused_in_a_child_goes_on(copy):
    effects = []
    with SqliteSaver(copy, create=False) as saver:
        assert graph(saver, effects).invoke(Command(resume="yes"), GRAPH) == {
            "log": ["note", "yes"],
            "order": Order(plan="annual", notes=["checked"]),
            "values": VALUES | {"n": 1},
        }
        saver.verify("graph")
    assert effects == []


def test_a_paused_chat_goes_on(copy):
    paid, team = [], desk(say("Paid."))
    with SqliteSaver(copy, create=False) as saver:
        [request] = saver.pending({"tenant": "acme"})
        chat = team.chat("chat", saver, paid)
        assert chat.send("Check 17", message_id="first").text == "It is annual."
        chat.resume({request.id: Approve()}, role="operator")
        assert [m.text for m in chat.history()] == [
            "Check 17",
            "It is annual.",
            "Refund it",
            "Paid.",
        ]
        saver.verify("chat")
    assert paid == [(900, ["asked"], [Order(plan="annual")])]
    assert sum(message.role == "tool" for message in team.model.requests[0].messages) == 2


def test_erased_and_keyed_chains_verify(copy):
    with SqliteSaver(copy, create=False) as saver:
        assert saver.verify("erased") == saver.audit("erased")[-1].hash
        assert {event.content for event in saver.audit("erased", content=True)} == {None}
        assert (
            verify_export(saver.export("keyed"), audit_key="key") == saver.audit("keyed")[-1].hash
        )


if __name__ == "__main__":
    write()
