"""An answer that does not fit its question's `response_schema` leaves the question waiting."""

import dataclasses
import enum
from decimal import Decimal
from typing import Literal

import pytest
from graph_kit import THREAD, State, asks, fan, line
from pydantic import BaseModel, Field, SecretStr, ValidationError, field_validator
from typing_extensions import TypedDict

from handoffgraph import (
    START,
    Agent,
    Command,
    GraphDefinitionError,
    InMemorySaver,
    InvalidInputError,
    RetryPolicy,
    StateGraph,
    UnstorableValueError,
    interrupt,
    is_invalid_resume,
    tool,
)
from handoffgraph.testing import ScriptedModel, call


class Speed(enum.Enum):
    FAST = "fast"
    SLOW = "slow"


class Payment(BaseModel):
    amount: Decimal = Field(gt=0)
    speed: Speed = Field(Speed.SLOW, alias="how")


@dataclasses.dataclass
class Vote:
    yes: bool


class Ballot(TypedDict):
    yes: bool


def asks_for(schema):
    return lambda state: {"log": [repr(interrupt("?", response_schema=schema))]}


def refused(run, graph, answer):
    with pytest.raises(ValidationError) as caught:
        run(graph, Command(resume=answer), THREAD)
    assert is_invalid_resume(caught.value)


@pytest.mark.parametrize(
    ("schema", "answer", "read"),
    [
        (Payment, {"amount": "1.10"}, Payment(amount=Decimal("1.10"))),
        (Payment, Payment(amount=2, how=Speed.FAST), Payment(amount=2, how=Speed.FAST)),
        (Vote, {"yes": "no"}, Vote(yes=False)),
        (Vote, Vote(yes=True), Vote(yes=True)),
        (Ballot, {"yes": 1}, {"yes": True}),
        (bool, "false", False),
        (Speed, Speed.FAST, Speed.FAST),
        (Literal["a", "b"], "b", "b"),
    ],
)
def test_the_node_gets_the_answer_as_the_schema_makes_it(saver, schema, answer, read):
    graph = line(saver, a=asks_for(schema))
    graph.invoke({}, THREAD)
    refused(lambda graph, *args: graph.invoke(*args), graph, ["no such answer"])
    assert graph.invoke(Command(resume=answer), THREAD)["log"] == [repr(read)]


def test_a_refused_pause_keeps_its_id_across_restarts(run, reopen, nest):
    def graph():
        return line(reopen(), child=nest(line(a=asks("first"), b=asks_for(Vote), c=asks("last"))))

    run(graph(), {}, THREAD)
    [pause] = run(graph(), Command(resume=1), THREAD)["__interrupt__"]
    assert pause.response_schema["required"] == ["yes"]
    for _ in range(3):
        refused(run, graph(), {pause.id: {"yes": "perhaps"}})
        assert graph().get_state(THREAD).interrupts == (pause,)
    assert run(graph(), None, THREAD)["__interrupt__"] == [pause]
    run(graph(), Command(resume={pause.id: {"yes": True}}), THREAD)
    done = run(graph(), Command(resume=2), THREAD)
    assert done["log"] == ["first=1", "Vote(yes=True)", "last=2"]
    reopen().verify("t")


def test_the_inbox_shows_the_schema_and_what_was_wrong(run, fresh):
    graph = line(fresh(), a=asks_for(Payment))
    run(graph, {}, THREAD)
    assert [request.refusal for request in fresh().pending()] == [None]
    refused(run, graph, {"amount": -1})
    [request] = fresh().pending()
    assert request.response_schema == Payment.model_json_schema()
    assert request.refusal == "amount: Input should be greater than 0"


def test_a_good_answer_beside_a_bad_one_counts(run, reopen):
    graph = fan(reopen(), a=asks_for(int), b=asks_for(bool))
    a, b = run(graph, {}, THREAD)["__interrupt__"]
    refused(run, graph, {a.id: "many", b.id: "yes"})
    assert graph.get_state(THREAD).interrupts == (a,)
    assert run(graph, Command(resume="3"), THREAD)["log"] == ["3", "True"]
    assert list(graph.get_state_history(THREAD))[1].interrupts == (a, b)


def test_a_fork_asks_again_and_checks_its_own_answer(run, saver, nest):
    graph = line(saver, child=nest(line(a=asks_for(int))))
    run(graph, {}, THREAD)
    inner = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    refused(run, graph, "many")
    run(graph, Command(resume=1), THREAD)
    assert "__interrupt__" in run(graph, None, inner)
    refused(run, graph, "some")
    assert run(graph, Command(resume=2), THREAD)["log"] == ["2"]


def test_a_refusal_is_no_failure_of_the_node(run, saver):
    runs = []

    def node(state):
        runs.append(1)
        try:
            return asks_for(int)(state)
        except Exception:
            return {"log": ["swallowed"]}

    builder = StateGraph(State).add_edge(START, "a")
    retry = RetryPolicy(retry_on=Exception, initial_interval=0)
    builder.add_node("a", node, retry_policy=retry, error_handler=lambda state: {"log": ["x"]})
    graph = builder.compile(saver)
    run(graph, {}, THREAD)
    with pytest.raises(ValidationError):
        run.stream(graph, Command(resume="many"), THREAD)
    assert len(runs) == 2
    assert run(graph, Command(resume=3), THREAD)["log"] == ["3"]


def test_an_answer_that_breaks_a_validator_can_be_given_again():
    class Code(BaseModel):
        text: str

        @field_validator("text", mode="before")
        def trim(cls, text):
            return text.strip()

    graph = line(InMemorySaver(), a=asks_for(Code))
    graph.invoke({}, THREAD)
    with pytest.raises(AttributeError):
        graph.invoke(Command(resume={"text": 5}), THREAD)
    assert graph.invoke(Command(resume={"text": " a"}), THREAD)["log"] == ["Code(text='a')"]


def test_an_object_that_its_json_would_change_is_not_stored_so():
    class Login(BaseModel):
        password: SecretStr

    graph = line(InMemorySaver(), a=asks_for(Login))
    graph.invoke({}, THREAD)
    with pytest.raises(UnstorableValueError):
        graph.invoke(Command(resume=Login(password="open")), THREAD)


def test_a_json_schema_is_shown_and_checks_nothing(run, reopen):
    schema = {"$ref": "#/$defs/n", "$defs": {"n": {"type": "integer"}}, "$": "+"}
    run(line(reopen(), a=asks_for(schema)), {}, THREAD)
    graph = line(reopen(), a=asks_for(schema))
    assert graph.get_state(THREAD).interrupts[0].response_schema == schema
    assert run(graph, Command(resume="many"), THREAD)["log"] == ["'many'"]


def test_a_type_with_no_json_schema_is_refused():
    with pytest.raises(GraphDefinitionError, match="has no JSON Schema"):
        line(a=asks_for(InMemorySaver)).invoke({})


def test_other_errors_are_not_invalid_resumes():
    with pytest.raises(ValidationError) as caught:
        line(a=lambda state: Payment(amount=0)).invoke({})
    assert not is_invalid_resume(caught.value)


def test_a_chat_asks_again_and_the_tool_has_not_failed(reopen):
    @tool
    def pay() -> str:
        """Pay what the customer says."""
        return f"Paid {interrupt('How much?', response_schema=Payment).amount}."

    def chat(*script):
        return Agent(tools=[pay], model=ScriptedModel(*script)).chat("t", checkpointer=reopen())

    chat(call("pay")).send("Pay.")
    [asked] = chat().pending()
    assert chat().resume({asked.id: {"amount": "some"}}).status == "paused"
    [again] = chat().pending()
    assert (again.id, again.refusal[:7]) == (asked.id, "amount:")
    assert chat().open_calls() == []
    assert chat("Done.").resume({asked.id: Payment(amount=5)}).text == "Done."


def how_much(state):
    return {"total": interrupt("How much?", response_schema=int)}


def with_edit(answer):
    return Command(resume=answer, update={"log": ["edit"]})


def test_a_refused_answer_takes_back_the_update_that_came_with_it(run, reopen):
    def graph():
        return line(reopen(), a=how_much)

    run(graph(), {"log": ["first"]}, THREAD)
    for _ in range(2):
        with pytest.raises(ValidationError) as refused:
            run(graph(), with_edit("much"), THREAD)
        assert "update was taken back" in refused.value.__notes__[-1]
        assert graph().get_state(THREAD).values == {"log": ["first"], "total": 0}
    assert run(graph(), with_edit(5), THREAD) == {"log": ["first", "edit"], "total": 5}
    reopen().verify(THREAD["configurable"]["thread_id"])


def test_a_refusal_in_a_child_takes_back_the_update_and_keeps_what_siblings_did(run, saver):
    ran = []

    def sibling(state):
        ran.append("sibling")
        return {"log": ["sibling"]}

    def asks_for_a_word(state):
        return {"log": [interrupt("Which?", response_schema=str)]}

    graph = fan(saver, child=line(a=asks_for_a_word), sibling=sibling)
    run(graph, {}, THREAD)
    with pytest.raises(ValidationError):
        run(graph, Command(resume=1, update={"total": 7}), THREAD)
    assert run(graph, Command(resume="word"), THREAD) == {"log": ["word", "sibling"], "total": 0}
    assert ran == ["sibling"]


def test_a_later_refusal_leaves_the_update_of_an_answer_that_fitted(run, saver):
    def twice(state):
        return {"total": sum(interrupt(each, response_schema=int) for each in "ab")}

    graph = line(saver, a=twice)
    run(graph, {}, THREAD)
    run(graph, with_edit(1), THREAD)
    with pytest.raises(ValidationError) as refused:
        run(graph, Command(resume="much"), THREAD)
    assert "taken back" not in refused.value.__notes__[-1]
    assert run(graph, Command(resume=2), THREAD) == {"log": ["edit"], "total": 3}


def test_an_update_is_taken_back_by_the_run_that_comes_to_check_its_answer(run, saver):
    outages = []

    def flaky(state):
        if outages:
            raise outages.pop()
        return how_much(state)

    graph = line(saver, a=flaky)
    run(graph, {}, THREAD)
    outages.append(KeyError("down"))
    with pytest.raises(KeyError):
        run(graph, with_edit("much"), THREAD)
    with pytest.raises(ValidationError):
        run(graph, None, THREAD)
    assert run(graph, with_edit(5), THREAD) == {"log": ["edit"], "total": 5}


def test_an_answer_that_may_be_refused_takes_no_goto(run, saver):
    graph = line(saver, a=how_much, b=lambda state: {"log": ["b"]})
    run(graph, {}, THREAD)
    with pytest.raises(InvalidInputError, match="goto"):
        run(graph, Command(resume="much", goto="b"), THREAD)
    assert run(graph, Command(resume=5), THREAD) == {"log": ["b"], "total": 5}


def test_an_update_is_taken_back_after_a_crash_that_followed_the_refusal(run, reopen, monkeypatch):
    def graph():
        return line(reopen(), a=how_much)

    run(graph(), {}, THREAD)
    with monkeypatch.context() as patch, pytest.raises(ValidationError):
        patch.setattr("handoffgraph.core.engine.history.edits.take_back_update", lambda _: False)
        run(graph(), with_edit("much"), THREAD)  # leaves the journal as that crash would
    assert run(graph(), with_edit(5), THREAD) == {"log": ["edit"], "total": 5}


def test_an_edit_after_a_crash_that_followed_the_refusal_does_not_keep_the_update(
    run, saver, monkeypatch
):
    graph = line(saver, a=how_much)
    run(graph, {}, THREAD)
    with monkeypatch.context() as patch, pytest.raises(ValidationError):
        patch.setattr("handoffgraph.core.engine.history.edits.take_back_update", lambda _: False)
        run(graph, with_edit("much"), THREAD)
    graph.update_state(THREAD, {"log": ["by hand"]})
    assert run(graph, with_edit(5), THREAD) == {"log": ["by hand", "edit"], "total": 5}


def test_a_siblings_error_says_that_the_update_was_taken_back(run, saver):
    outages = []

    def sibling(state):
        word = interrupt("Which?")
        if outages:
            raise outages.pop()
        return {"log": [word]}

    graph = fan(saver, a=how_much, b=sibling)
    a, b = run(graph, {}, THREAD)["__interrupt__"]
    outages.append(KeyError("down"))
    with pytest.raises(KeyError) as failed:
        run(graph, with_edit({a.id: "much", b.id: "word"}), THREAD)
    assert "update was taken back" in failed.value.__notes__[-1]
    assert run(graph, with_edit({a.id: 5}), THREAD) == {"log": ["edit", "word"], "total": 5}


def test_an_answer_that_fitted_once_keeps_its_update_if_it_is_refused_later(run, saver):
    schemas = [int]

    def twice(state):
        return {"total": interrupt("a", response_schema=schemas[-1]) + interrupt("b")}

    graph = line(saver, a=twice)
    run(graph, {}, THREAD)
    run(graph, with_edit(1), THREAD)
    schemas.append(Literal[10])  # as after a deploy
    with pytest.raises(ValidationError):
        run(graph, Command(resume=2), THREAD)
    assert graph.get_state(THREAD).values["log"] == ["edit"]


def test_an_update_under_a_later_edit_stands_and_the_refusal_says_so(run, saver):
    outages = []

    def flaky(state):
        if outages:
            raise outages.pop()
        return how_much(state)

    graph = line(saver, a=flaky)
    run(graph, {}, THREAD)
    outages.append(KeyError("down"))
    with pytest.raises(KeyError):
        run(graph, with_edit("much"), THREAD)
    graph.update_state(THREAD, {"log": ["by hand"]})
    with pytest.raises(ValidationError) as refused:
        run(graph, None, THREAD)
    assert "Do not send it again" in refused.value.__notes__[-1]
    assert run(graph, Command(resume=5), THREAD) == {"log": ["edit", "by hand"], "total": 5}
