"""`Agent[Context, Output]` never claims an output that a chat does not give."""

import copy
from typing import TypeVar

import pytest
from pydantic import BaseModel

from handoffgraph import Agent, GraphDefinitionError, Supervisor, ToolContext, tool
from handoffgraph.testing import ScriptedModel, call, say


class Verdict(BaseModel):
    eligible: bool


class Reasoned(Verdict):
    reason: str = ""


class Quote(BaseModel):
    cents: int


class Judge(Agent[str, Verdict]):
    """Judges."""


class Seller(Agent[str, Quote]):
    """Sells."""


def output_of(make, answer):
    return make(model=ScriptedModel(say(answer))).chat().send("Hi").output


def test_the_type_implies_the_output():
    class Inheriting(Judge):
        pass

    class Narrower(Judge):
        output = Reasoned

    verdict = Verdict(eligible=True)
    for make in (Judge, Inheriting, Agent[str, Verdict], Supervisor[str, Verdict]):
        assert output_of(make, verdict) == verdict
    assert output_of(Narrower, verdict) == Reasoned(eligible=True)
    assert output_of(Agent[str], "Hello.") is output_of(Agent[str, None], "Hello.") is None
    assert (Agent.output, Judge.name, Agent[str, Verdict]().name) == (None, "judge", "agent")


def test_a_base_that_says_nothing_hides_no_other_bases_output():
    class Plain(Agent):
        output = Quote

    class Leading(Supervisor, Plain):
        pass

    class Judging(Supervisor[str], Judge):
        pass

    assert (Leading.output, Judging.output) == (Quote, Verdict)
    with pytest.raises(GraphDefinitionError, match="typed as giving Verdict"):
        Judging(output=Quote)


def test_type_arguments_pass_through_a_users_generic_class():
    Out = TypeVar("Out")
    Context = TypeVar("Context")

    class House(Agent[Context, Out]):
        pass

    class Maybe(House[str, Out | None]):
        pass

    class Shop(House[str, Quote]):
        pass

    assert (House.output, Shop.output, House[str, Verdict]().output) == (None, Quote, Verdict)
    assert Maybe[Quote](output=Quote).output is Quote
    with pytest.raises(GraphDefinitionError, match=r"giving Quote \| None, but has output=Verdict"):
        Maybe[Quote](output=Verdict)


@pytest.mark.parametrize("other", [Quote, None])
def test_a_contradiction_is_refused(other):
    refused = pytest.raises(GraphDefinitionError, match="typed as giving Verdict, but has output=")
    with refused:

        class Wrong(Agent[str, Verdict]):
            output = other

    with refused:
        Judge(output=other)
    with refused:
        Agent[str, Verdict](output=other)
    changed = copy.copy(Agent[str, Verdict](model=ScriptedModel()))
    changed.output = other
    with refused:
        changed.chat()


@pytest.mark.parametrize("output", [str, list[Verdict], "Verdict", Verdict | int])
def test_an_output_type_is_made_of_models(output):
    with pytest.raises(GraphDefinitionError, match="An output type is a pydantic model"):
        Agent[str, output]()


def test_whoever_may_answer_the_user_must_fit():
    model = ScriptedModel(call("transfer_to_seller", reason="A price."), say(Quote(cents=5)))
    team = {"model": model, "agents": [Judge, Seller]}
    refused = pytest.raises(GraphDefinitionError, match="'seller' may answer in its chats")
    with refused:
        Supervisor[str, Verdict](**team, handoffs=[Seller]).chat()
    with refused:
        Judge(model=model, handoffs=[Seller]).chat()
    with refused:
        Supervisor[str, None](model=model, agents=[Seller(forward=True)]).chat()

    Supervisor[str, Verdict](**team).chat()  # it only delegates
    either = Supervisor[str, Verdict | Quote](**team, handoffs=[Judge, Seller])
    assert either.chat().send("How much?").output == Quote(cents=5)


def test_a_context_with_one_or_two_type_arguments_is_given_to_a_tool():
    class Basket(Agent[str]):
        class Scratch(BaseModel):
            count: int = 0

        @tool
        def add(self, ctx: ToolContext[str, Scratch]) -> str:
            """Add one."""
            ctx.scratch.count += 1
            return f"{ctx.context} has {ctx.scratch.count}"

        @tool(read_only=True)
        def who(self, ctx: ToolContext[str]) -> str:
            """Name the customer."""
            return ctx.context

    chat = Basket(model=ScriptedModel([call("add"), call("who")], "Done.")).chat(context="Ann")
    assert [each.result for each in chat.send("Add.").calls] == ["Ann has 1", "Ann"]


def test_an_attribute_that_is_only_annotated_is_a_keyword():
    class Regional(Agent):
        region: str

    class Desk(Regional):
        pass

    assert Desk(region="eu").region == "eu"
    with pytest.raises(GraphDefinitionError, match=r"no setting 'regoin'.*'model'.*'region'"):
        Desk(regoin="eu")


@pytest.mark.parametrize("setting", ["remember", "forward", "enabled", "guards", "name", "agents"])
def test_a_tool_cannot_take_the_place_of_a_setting(setting):
    mixin = type("Mixin", (), {setting: tool(lambda self: "done", name="act")})
    for bases, body in [((Agent,), {setting: vars(mixin)[setting]}), ((mixin, Agent), {})]:
        with pytest.raises(GraphDefinitionError, match=rf'@tool\(name="{setting}"\)'):
            type("Desk", bases, body)


def test_a_tool_may_show_the_model_the_name_of_a_setting():
    class Desk(Agent):
        @tool(name="remember")
        def keep(self, fact: str) -> str:
            return fact

    model = ScriptedModel(call("remember", fact="tea"), "Done.")
    assert [each.result for each in Desk(model=model).chat().send("Hi").calls] == ["tea"]
