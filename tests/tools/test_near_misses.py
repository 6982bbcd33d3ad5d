"""Arguments that miss the schema are taken if they have one meaning, and refused if not."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import uuid4

import pytest
from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema
from tool_kit import THREAD, answer, asking, graph_of, pause, results

from handoffgraph import (
    Agent,
    Approve,
    Handoff,
    InvalidInputError,
    Supervisor,
    ToolCall,
    ToolError,
    tool,
)
from handoffgraph.testing import ScriptedModel, call
from handoffgraph.tools import form_of, parse_form

REFUSED = object()
LONG = "12345678901234567.891234567890"


class Line(BaseModel):
    count: int = 1
    note: str | None = "none given"
    tags: list[str] = Field(default_factory=list, alias="Tags")
    parts: list["Line"] = []


@dataclass
class Point:
    x: int = 7


class Card(BaseModel):
    kind: Literal["card"]
    fee: int = 2


class Cash(BaseModel):
    kind: Literal["cash"]
    fee: int | None = 3


class Price(BaseModel):
    amount: Decimal


class Tip(BaseModel):
    amount: Decimal
    percent: bool = False


def received(hint, text, default=...):
    """Return what a tool gets for its parameter `it`, when a model sends these arguments."""
    got = []

    def take(it):
        got.append(it)

    take.__annotations__ = {"it": hint}
    take.__defaults__ = None if default is ... else (default,)
    [result] = results(graph_of(take).invoke(asking(ToolCall("", "take", text))))
    assert got or result.startswith("Invalid arguments")
    return got[0] if got else REFUSED


@pytest.mark.parametrize(
    ("hint", "default", "expected"),
    [
        (int, 10, 10),
        (str, None, None),
        (Literal["a", "b"], "b", "b"),
        (int | str, 1, 1),
        (list[int], Field(default_factory=list), []),
        (Point, Point(3), Point(3)),
        (int | None, 10, None),
        (Any, 10, None),
        (Annotated[int, BeforeValidator(lambda value: value or 0)], 10, 0),
        (int, ..., REFUSED),
    ],
)
def test_null_means_the_default_unless_it_is_a_value(hint, default, expected):
    assert received(hint, '{"it": null}', default) == expected


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Line, {"count": None, "note": None, "Tags": None}, Line(note=None)),
        (list[Line], [{"parts": [{"count": None}]}], [Line(parts=[Line()])]),
        (dict[str, Point], {"a": {"x": None}}, {"a": Point()}),
        (tuple[int, Point], [1, {"x": None}], (1, Point())),
        (Line | None, {"count": None}, Line()),
        (Card | Cash, {"kind": "card", "fee": None}, Card(kind="card")),
        (Card | Cash, {"kind": "cash", "fee": None}, Cash(kind="cash", fee=None)),
        (list[int], [1, None], REFUSED),
        (dict[str, int], {"a": None}, REFUSED),
        (Price, {"amount": None}, REFUSED),
    ],
)
def test_null_in_a_nested_field(hint, given, expected):
    assert received(hint, json.dumps({"it": given})) == expected


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Line, '{"count": 2}', Line(count=2)),
        (list[int] | None, " [1, 2] ", [1, 2]),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (list[Point], ['{"x": 1}', {"x": 2}], [Point(1), Point(2)]),
        (Line, json.dumps({"count": None, "Tags": '["é"]'}), Line(Tags=["é"])),
        (Annotated[Card | Cash, Field(discriminator="kind")], '{"kind":"card"}', Card(kind="card")),
        (Line, {"count": None, "note": "[1]"}, Line(note="[1]")),
        (str, '{"a": 1}', '{"a": 1}'),
        (list[str] | str, '["a"]', '["a"]'),
        (Any, "[1]", "[1]"),
        (list[int], "1", REFUSED),
        (list[int], "[1,", REFUSED),
        (list[int], '["a"]', REFUSED),
        (list[Point], '{"x": 1}', REFUSED),
        (Line | None, "null", REFUSED),
        (Line, '{"count": 1, "count": 2}', REFUSED),
        (list[float], "[NaN]", REFUSED),
        pytest.param(list[Any], "[" * 5000 + "]" * 5000, REFUSED, id="deep"),
    ],
)
def test_json_text_is_opened_where_text_cannot_stand(hint, given, expected):
    assert received(hint, json.dumps({"it": given})) == expected


def test_arguments_may_be_encoded_twice():
    assert received(Point, json.dumps(json.dumps({"it": '{"x": null}'}))) == Point()
    assert received(str, json.dumps(json.dumps({"it": "[1]"}))) == "[1]"
    assert received(str, json.dumps("hello")) is REFUSED


def test_a_refusal_names_only_what_is_still_wrong():
    def find(most: int, page: int = 1): ...

    [result] = results(graph_of(find).invoke(asking(call("find", most="many", page=None))))
    assert "most: Input should be" in result
    assert "page: " not in result


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Decimal, LONG, Decimal(LONG)),
        (Decimal, "1e-400", Decimal("1e-400")),
        (Decimal | int | None, LONG, Decimal(LONG)),
        (Annotated[Decimal, Field(gt=0)] | None, LONG, Decimal(LONG)),
        (list[Decimal], f'"[{LONG}]"', [Decimal(LONG)]),
        (Price | Tip, f'{{"amount": {LONG}}}', Price(amount=LONG)),
        (Price, json.dumps(f'{{"amount": {LONG}}}'), Price(amount=LONG)),
        (float | str, LONG, float(LONG)),
        (Any, LONG, float(LONG)),
        (Annotated[Decimal, Field(le=1)], "1.00000000000000000001", REFUSED),
        (Decimal, "1e400", REFUSED),
    ],
)
def test_a_decimal_keeps_every_digit(hint, given, expected):
    assert received(hint, f'{{"it": {given}}}') == expected


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Decimal, "9.10", Decimal("9.10")),
        (Decimal, "-100.0", Decimal("-100.0")),
        (Decimal, "1e2", Decimal("100")),
        (Decimal | None, "9.10", Decimal("9.10")),
        (int | Decimal, "9.10", Decimal("9.10")),
        (int | Decimal, "9", 9),
        (Literal["all"] | Decimal, "9.10", Decimal("9.10")),
        (float | Decimal, "9.10", Decimal("9.10")),
        (float | Decimal, LONG, Decimal(LONG)),
        (Decimal | str, LONG, Decimal(LONG)),
        (str | Decimal, "9.10", Decimal("9.1")),
        (str | Decimal, LONG, LONG),
        (dict[str, list[Price]], '{"a": [{"amount": 9.10}]}', {"a": [Price(amount="9.10")]}),
        (Annotated[Decimal, WithJsonSchema({"type": "number"})], LONG, Decimal(LONG)),
        (Annotated[Decimal, BeforeValidator(abs)], "-9.10", Decimal("9.1")),
        (float, "9.10", 9.1),
    ],
)
def test_a_decimal_keeps_its_zeros_and_its_digits_in_a_union(hint, given, expected):
    assert repr(received(hint, f'{{"it": {given}}}')) == repr(expected)


class Order(BaseModel):
    amount: Decimal
    reference: str = Field(default_factory=lambda: uuid4().hex)


@tool(approval=True)
def pay(ctx, order: Order, fee: int = 30):
    ctx.context.append({"order": order.model_dump(mode="json"), "fee": fee})


SLOPPY = json.dumps(json.dumps({"order": f'{{"amount": {LONG}, "reference": null}}', "fee": None}))


@pytest.mark.parametrize("edit", [{}, {"fee": 5}])
def test_what_an_approver_is_shown_is_what_runs_after_a_restart(reopen, edit):
    paid = []
    request = asking(ToolCall("", "pay", SLOPPY))
    shown = pause(graph_of(pay, saver=reopen()).invoke(request, THREAD, context=paid))["arguments"]
    assert (shown["order"]["amount"], shown["fee"]) == (LONG, 30)

    decision = Approve(shown | edit) if edit else Approve()
    graph_of(pay, saver=reopen()).invoke(answer(decision), THREAD, context=paid)
    assert paid == [shown | edit]


def test_an_approver_who_blanks_a_value_does_not_get_its_default(saver):
    paid = []
    graph = graph_of(pay, saver=saver)
    request = asking(call("pay", order={"amount": 1}, fee=5))
    shown = pause(graph.invoke(request, THREAD, context=paid))["arguments"]
    state = graph.invoke(answer(Approve(shown | {"fee": None})), THREAD, context=paid)
    assert pause(state)["arguments"] == shown
    assert paid == []


def test_an_approver_who_blanks_a_value_in_a_chat_is_refused_and_the_request_waits():
    paid = []
    model = ScriptedModel(call("pay", order={"amount": 1}, fee=5))
    chat = Agent(model=model, tools=(pay,)).chat(context=paid)
    chat.send("Pay")
    [request] = chat.pending()
    with pytest.raises(InvalidInputError, match=r"edit of 'pay'.*fee"):
        chat.resume(Approve(request.arguments | {"fee": None}), role="operator")
    assert (chat.pending(), paid) == ([request], [])


def test_an_edit_in_a_chat_may_keep_a_null_that_it_was_shown():
    paid = []

    @tool(approval=True)
    def refund(cents: int, note: str = None):  # noqa: RUF013
        paid.append((cents, note))

    chat = Agent(model=ScriptedModel(call("refund", cents=9), "Done."), tools=(refund,)).chat()
    chat.send("Pay")
    [request] = chat.pending()
    assert request.arguments == {"cents": 9, "note": None}
    chat.resume(Approve(request.arguments | {"cents": 5}), role="operator")
    assert paid == [(5, None)]


def test_a_sloppy_repeat_of_an_open_call_is_still_a_repeat():
    sent = []

    def wire(lines: list[int], fee: int = 30):
        sent.append(lines)
        raise TimeoutError

    model = ScriptedModel(call("wire", lines=[1]), call("wire", lines="[1]", fee=None))
    assert Agent(model=model, tools=(wire,)).chat().send("Pay").status == "paused"
    assert sent == [[1]]


def test_a_handoffs_payload_takes_near_misses():
    seen = []

    def allow(ctx, line):
        seen.append(line)
        return True

    model = ScriptedModel(call("transfer_to_ann", count=None, Tags='["a"]'), "Hello.")
    handoff = Handoff("ann", payload=Line, when=allow)
    desk = Supervisor(name="desk", model=model, agents=[Agent(name="ann")], handoffs=(handoff,))
    assert desk.chat().send("Hi").agent == "ann"
    assert seen[0] == Line(Tags=["a"])


def test_a_form_takes_near_misses_and_refuses_the_rest():
    assert parse_form(form_of(Tip), f'{{"amount": {LONG}, "percent": null}}') == Tip(amount=LONG)
    with pytest.raises(ToolError, match="amount"):
        parse_form(form_of(Tip), '{"amount": null}')
