"""No tool acts on a mark as if it were the value that it replaced, and a stored one still loads."""

import pytest
from leak_kit import CARD, MARK
from pydantic import BaseModel, create_model

from handoffgraph import (
    Agent,
    Approve,
    GraphDefinitionError,
    IncompatibleThreadError,
    InvalidInputError,
    Redact,
    tool,
)
from handoffgraph.testing import ScriptedModel, call

REDACT = Redact("card", "email")


def desk_of(*replies, guards=(), **options):
    paid = []

    @tool(**options)
    def pay(to: str | list[str]) -> str:
        """Pay someone."""
        paid.append(to)
        return "Paid."

    model = ScriptedModel(*replies, "Done.")
    return Agent(model=model, tools=[pay], guards=[*guards, REDACT]), model, paid


@pytest.mark.parametrize(
    "to", [MARK, f"acct_{MARK}", "[email] (2)", "[email], [email]", ["acct_1", "[email]"]]
)
@pytest.mark.parametrize("options", [{}, {"approval": True}, {"unique": ("to",)}], ids=str)
def test_a_call_with_a_mark_for_a_value_does_not_run(to, options):
    desk, model, paid = desk_of(call("pay", to=to), **options)
    assert desk.chat().send("Pay ann@example.com").status == "done"
    assert paid == []
    assert "'to' holds a mark" in model.requests[-1].messages[-1].text


@pytest.mark.parametrize("to", [f"The owner of {MARK}", f"\u5361\u53f7{MARK}", "[draft]", "6467"])
def test_a_mark_among_words_is_allowed(to):
    desk, _, paid = desk_of(call("pay", to=to))
    desk.chat().send("Pay")
    assert paid == [to]


def test_a_lookup_may_take_a_mark():
    desk, _, paid = desk_of(call("pay", to=MARK), read_only=True)
    desk.chat().send("Look")
    assert paid == [MARK]


def test_an_edit_that_masking_would_change_is_refused_and_the_request_waits(reopen):
    desk, _, paid = desk_of(call("pay", to="acct_1"), approval=True)
    desk.chat("t", reopen()).send("Pay")
    chat = desk.chat("t", reopen())
    with pytest.raises(InvalidInputError, match="masks the value of 'to'"):
        chat.resume(Approve({"to": "bob@example.com"}), role="operator")
    chat.resume(Approve({"to": "acct_2"}), role="operator")
    assert paid == ["acct_2"]


def test_before_tool_cannot_add_a_value_that_is_masked():
    class AddCard:
        def before_tool(self, ctx, name, args):
            return {"to": CARD}

    desk, _, paid = desk_of(call("pay", to="me"), guards=[AddCard()])
    with pytest.raises(GraphDefinitionError, match=r"read it from ctx\.context"):
        desk.chat().send("Pay")
    assert paid == []


def test_a_masked_number_loads_after_its_class_has_changed(reopen):
    seen = []

    def send(**fields):
        def keep(ctx):
            seen.append(dict(ctx.scratch))
            ctx.scratch.number = int(CARD)

        class Desk(Agent):
            Scratch = create_model("Wallet", __base__=BaseModel, number=(int, 0), **fields)

        model = ScriptedModel(call("keep"), "Done.")
        Desk(model=model, tools=[tool(keep)], guards=[REDACT]).chat("t", reopen()).send("Go")

    send(cents=(int, 5))
    send(cents=(float, 0.0), currency=(str, "EUR"))
    assert seen[-1] == {"number": MARK, "cents": 5.0, "currency": "EUR"}
    with pytest.raises(IncompatibleThreadError, match="cents"):
        send(cents=(list[str], []))
