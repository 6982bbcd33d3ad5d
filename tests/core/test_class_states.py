"""A pydantic or dataclass state is validated before it is committed."""

import enum
import itertools
import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from graph_kit import THREAD, fan, line
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from handoffgraph import START, AIMessage, Command, StateGraph, ToolNode, add_messages, interrupt


def idle(state):
    return None


class Till(BaseModel):
    cents: Annotated[list[int], operator.add] = []
    balance: Annotated[int, Field(ge=0), operator.add] = 0
    code: str = ""

    @field_validator("code")
    @classmethod
    def tidy(cls, code):
        return code.strip().upper()


@dataclass
class Drawer:
    cents: Annotated[list[int], operator.add] = field(default_factory=list)
    code: str = ""

    def __post_init__(self):
        self.code = self.code.strip().upper()
        if not all(isinstance(each, int) for each in self.cents):
            raise ValueError("cents are whole numbers")


each_schema = pytest.mark.parametrize("schema", [Till, Drawer])
BAD = {"cents": ["lots"]}


@each_schema
@pytest.mark.parametrize(
    "spoil",
    [
        lambda graph: graph.invoke(BAD, THREAD),
        lambda graph: graph.invoke(Command(update=BAD), THREAD),
        lambda graph: graph.update_state(THREAD, BAD),
    ],
    ids=["input", "command", "edit"],
)
def test_a_bad_value_from_outside_is_not_committed(saver, schema, spoil):
    graph = line(saver, schema, idle=idle)
    graph.invoke({"cents": [1]}, THREAD)
    with pytest.raises(ValueError, match="cents"):
        spoil(graph)
    assert graph.invoke({"cents": [2]}, THREAD)["cents"] == [1, 2]


@each_schema
def test_a_bad_edit_during_a_pause_is_not_committed(saver, schema):
    graph = line(saver, schema, ask=lambda s: {"cents": [interrupt()]})
    graph.invoke({}, THREAD)
    with pytest.raises(ValueError, match="cents"):
        graph.update_state(THREAD, BAD)
    assert graph.invoke(Command(resume=2), THREAD)["cents"] == [2]


@each_schema
def test_a_node_whose_write_is_refused_may_run_again(saver, schema):
    writes = [{"cents": [1]}, BAD]
    graph = line(saver, schema, pay=lambda s: writes.pop())
    with pytest.raises(ValueError, match="refused what 'pay' wrote"):
        graph.invoke({}, THREAD)
    assert graph.get_state(THREAD).values["cents"] == []
    assert graph.invoke(None, THREAD)["cents"] == [1]


def test_so_may_one_with_siblings(saver):
    writes = [{"cents": [2]}, BAD]
    graph = fan(saver, Till, a=lambda s: {"cents": [1]}, b=lambda s: writes.pop())
    with pytest.raises(ValidationError, match="refused what 'b' wrote"):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD)["cents"] == [1, 2]


def test_siblings_are_judged_by_their_sum(saver):
    graph = fan(saver, Till, a=lambda s: {"balance": -5}, b=lambda s: {"balance": 7})
    assert graph.invoke({}, THREAD)["balance"] == 2


class Loose(TypedDict, total=False):
    cents: Annotated[list, operator.add]
    code: str


@pytest.mark.parametrize(("outer", "inner"), [(Till, Loose), (Loose, Till)])
def test_either_class_refuses_a_child_s_bad_write(saver, nest, outer, inner):
    graph = line(saver, outer, child=nest(line(None, inner, pay=lambda s: BAD)))
    with pytest.raises(ValidationError):
        graph.invoke({"cents": [1]}, THREAD)
    assert graph.get_state(THREAD).values["cents"] == [1]


@each_schema
def test_a_validator_s_change_is_committed(reopen, schema):
    graph = line(reopen(), schema, ask=lambda s: {"code": interrupt()})
    assert graph.invoke({"code": " a "}, THREAD)["code"] == "A"
    graph.update_state(THREAD, {"code": " b "})
    assert graph.get_state(THREAD).values["code"] == "B"
    graph.invoke(Command(resume=" c "), THREAD)
    assert line(reopen(), schema, ask=idle).get_state(THREAD).values["code"] == "C"


@each_schema
def test_it_crosses_to_the_parent(maybe_saver, nest, schema):
    child = line(None, schema, name=lambda s: {"code": " a "})
    assert line(maybe_saver, Loose, child=nest(child)).invoke({}, THREAD)["code"] == "A"


def test_a_key_that_a_validator_works_out_follows_its_sources(maybe_saver):
    class Order(BaseModel):
        count: int = 0
        cents: int = 0

        @model_validator(mode="after")
        def price(self):
            self.cents = 100 * self.count
            return self

    graph = line(maybe_saver, Order, more=lambda s: {"count": s.count + 1})
    assert graph.invoke({"count": "2"}, THREAD) == {"count": 3, "cents": 300}


@pytest.mark.parametrize(
    ("kind", "given", "read"),
    [
        (Annotated[int, BeforeValidator(lambda euros: 100 * euros)], 5, 500),
        (Annotated[list[str], BeforeValidator(lambda text: text.split(","))], "a,b", ["a", "b"]),
        (SecretStr, "key", SecretStr("key")),
    ],
    ids=["changes its own result", "refuses its own result", "cannot be stored"],
)
def test_a_change_that_cannot_be_kept_is_seen_exactly_once(saver, kind, given, read):
    class Converted(BaseModel):
        value: kind

    seen = []
    graph = line(
        saver, Converted, a=lambda s: seen.append(s.value), b=lambda s: seen.append(s.value)
    )
    chunks = list(graph.stream({"value": given}, THREAD, stream_mode="values"))
    assert chunks[-1] == graph.invoke({}, THREAD) == {"value": read}
    assert seen == [read] * 4


class Limits(BaseModel):
    most: int = Field(100_000, alias="maxCents")
    least: int = Field(0, validation_alias=AliasChoices("min", AliasPath("range", 0)))


@pytest.mark.parametrize("least", [{"least": 1}, {"min": 1}, {"range": [1, 9]}])
def test_an_alias_names_its_key(maybe_saver, least):
    given = {"maxCents": 500} | least
    expected = {"most": 500, "least": 1}
    assert line(maybe_saver, Limits, idle=idle).invoke(given, THREAD) == expected
    assert line(None, Limits, write=lambda s: given).invoke({}) == expected


def test_a_wrapped_call_with_an_alias_is_continued_after_a_pause(saver):
    ran = []
    child = line(None, Limits, run=lambda s: ran.append(s.most), ask=lambda s: interrupt())
    graph = line(saver, node=lambda s: child.invoke({"maxCents": 500}))
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume=None), THREAD)
    assert ran == [500]


def with_key(kind, make):
    class Model(BaseModel):
        key: str = Field(default_factory=make)
        seen: Annotated[list[str], operator.add] = []

    @dataclass
    class Data:
        key: str = field(default_factory=make)
        seen: Annotated[list[str], operator.add] = field(default_factory=list)

    return Model if kind == "model" else Data


def counter():
    numbers = itertools.count()
    return lambda: f"key {next(numbers)}"


def note(state):
    return {"seen": [state.key]}


@pytest.mark.parametrize("kind", ["model", "dataclass"])
def test_a_default_is_made_once_in_a_thread(reopen, kind):
    schema = with_key(kind, counter())

    def graph():
        return line(
            reopen(), schema, a=note, ask=lambda s: interrupt(), child=line(None, schema, b=note)
        )

    graph().invoke({}, THREAD)
    output = graph().invoke(Command(resume=None), THREAD)
    assert output["seen"] == [output["key"]] * 2
    assert graph().invoke({}, THREAD)["seen"] == [output["key"]] * 3


def test_a_model_that_leaves_it_unset_does_not_replace_it():
    schema = with_key("model", counter())
    output = line(None, schema, a=lambda s: schema(seen=[s.key]), b=note).invoke({})
    assert output["seen"] == [output["key"]] * 2


def test_an_input_schema_checks_and_changes_each_input(saver):
    builder = StateGraph(Loose, input_schema=Till).add_node(idle).add_edge(START, "idle")
    graph = builder.compile(saver)
    graph.invoke({"cents": ["1"]}, THREAD)
    with pytest.raises(ValidationError):
        graph.invoke(BAD, THREAD)
    assert graph.invoke({"code": " a "}, THREAD) == {"cents": [1], "code": "A"}


def test_a_required_key_may_be_left_to_a_later_node():
    class Question(TypedDict):
        code: str

    class Answered(Till):
        answer: str

    def reply(state: Question):
        return {"answer": state["code"]}

    builder = StateGraph(Answered, input_schema=Question).add_node(reply).add_edge(START, "reply")
    assert builder.compile().invoke({"code": "A"})["answer"] == "A"
    with pytest.raises(ValidationError, match="code"):
        builder.compile().invoke({"code": 5})


def test_a_tool_s_write_that_the_class_refuses_does_not_refuse_the_next_input(saver):
    class Desk(Till):
        messages: Annotated[list, add_messages] = []

    def overdraw():
        return Command(update={"balance": -5})

    graph = line(saver, Desk, tools=ToolNode([overdraw]))
    with pytest.raises(ValidationError):
        graph.invoke({"messages": [AIMessage(tool_calls=[{"name": "overdraw"}])]}, THREAD)
    graph.cancel(THREAD)
    values = graph.get_state(THREAD).values
    assert (values["balance"], values["messages"][-1].status) == (0, "error")


class Basket(BaseModel):
    items: list[int] = []
    total: int = 0
    cards: Annotated[list[Annotated[str, BeforeValidator(lambda s: s[-4:])]], operator.add] = []

    @model_validator(mode="after")
    def add_up(self):
        self.total = sum(self.items)
        return self


class Order(TypedDict):
    items: list[int]
    total: int
    cards: Annotated[list[str], operator.add]


@pytest.mark.parametrize("wrapped", [False, True])
def test_what_a_child_s_validators_change_crosses(reopen, wrapped):
    child = line(
        None,
        Basket,
        a=lambda s: {"items": [*s.items, 70], "cards": ["4111111111111234"]},
        b=lambda s: interrupt("Sure?") and None,
    )
    node = (lambda s: child.invoke(s)) if wrapped else child
    line(reopen(), Order, n=node).invoke({"items": [500], "total": 500}, THREAD)
    state = line(reopen(), Order, n=node).invoke(Command(resume=True), THREAD)
    assert state == {"items": [500, 70], "total": 570, "cards": ["1234"]}


def test_a_wrapped_child_s_own_class_does_not_reach_its_parent_s_state(reopen):
    class Status(enum.Enum):
        PAID = "paid"

    class Own(BaseModel):
        status: Status | None = None

    class Outer(TypedDict):
        status: str

    child = line(None, Own, a=lambda s: {"status": "paid"})
    line(reopen(), Outer, n=lambda s: child.invoke({})).invoke({}, THREAD)
    assert line(reopen(), Outer, n=idle).get_state(THREAD).values == {"status": "paid"}


def test_a_validator_that_never_settles_does_not_unsettle_other_keys():
    class Payment(BaseModel):
        key: int = Field(default_factory=itertools.count().__next__)

    class Form(BaseModel):
        payment: Payment
        note: Annotated[str, BeforeValidator(lambda text: f"<{text}>")]

    keys = []
    graph = line(None, Form, **dict.fromkeys("ab", lambda s: keys.append(s.payment.key)))
    state = graph.invoke({"payment": {}, "note": "x"})
    assert (keys, state["note"]) == ([state["payment"].key] * 2, "<x>")
