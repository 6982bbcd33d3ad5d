"""A definition that would silently lose a tool, its rules or a setting is refused."""

import functools

import pytest

from handoffgraph import Agent, Approve, GraphDefinitionError, InvalidInputError, ToolError, tool
from handoffgraph.testing import ScriptedModel, call


def logged(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


@tool(approval=True)
def refund(cents: int):
    pass


class Payer(Agent):
    @tool(approval=True)
    def pay(self, cents: int):
        pass


@pytest.mark.parametrize("wrap", [logged, lambda fn: logged(logged(fn)), functools.partial])
def test_a_decorator_above_a_tool(wrap):
    with pytest.raises(GraphDefinitionError, match="hides the rules of 'refund'"):
        Agent(tools=[wrap(refund)])


def test_a_decorator_above_a_tool_method():
    class Logged(Agent):
        @logged
        @tool
        def pay(self):
            pass

    with pytest.raises(GraphDefinitionError, match=r"Logged\.pay .* Put @tool"):
        Logged()


def test_an_override_that_is_no_tool():
    class Faster(Payer):
        def pay(self, cents: int):
            pass

    with pytest.raises(GraphDefinitionError, match=r"Faster\.pay .* pay = None"):
        Faster()


def test_a_tool_may_be_decorated_below_or_static_or_taken_away():
    class Other(Payer):
        pay = None

        @tool(approval=True)
        @logged
        def wire(self):
            pass

        @staticmethod
        @tool
        def rate():
            pass

    model = ScriptedModel(call("wire"))
    assert Other(model=model).chat().send("Go").status == "paused"
    assert [spec.name for spec in model.requests[0].tools] == ["wire", "rate"]


def test_a_setting_under_another_name():
    class Misnamed(Agent):
        system_prompt = "Be brief."

    with pytest.raises(GraphDefinitionError, match="Name it 'instructions'"):
        Misnamed(model=ScriptedModel()).chat()


def test_those_names_may_serve_other_ends():
    class Writer(Agent):
        system_prompt = "Write a {}."
        output_type = "pdf"

        def __init__(self, **settings):
            super().__init__(**settings)
            self.instructions = self.system_prompt.format(self.output_type)

        @tool
        def handoff(self):
            pass

        def before_order(self):
            pass

        @property
        def after_hours(self):
            raise AssertionError

    model = ScriptedModel("Done.")
    Writer(model=model).chat().send("Go")
    [request] = model.requests
    assert (request.messages[0].text, request.tools[0].name) == ("Write a pdf.", "handoff")


@pytest.mark.parametrize("options", [{"approver": "operator"}, {"prompt": "Under review."}])
def test_an_approver_or_a_prompt_with_no_approval(options):
    with pytest.raises(GraphDefinitionError, match="Add approval=True"):
        tool(refund.fn, **options)
    assert not tool(refund.fn, approval=False, **options).approval


@pytest.mark.parametrize("name", ["approval", "check", "prompt"])
@pytest.mark.parametrize("rule", [lambda args: True, lambda self, ctx, args: True])
def test_a_rule_that_cannot_be_called(name, rule):
    with pytest.raises(GraphDefinitionError, match=f"with no self, as its {name}"):
        tool(refund.fn, **{"approval": True, name: rule})


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("before_tools", "is named 'before_tool'"),
        ("after_model_call", "is named 'after_model'"),
        ("after_tool", r"take \(ctx, name, args, result\)"),
    ],
)
def test_a_guardrail_that_would_never_run(name, error):
    with pytest.raises(GraphDefinitionError, match=error):
        type("Guarded", (Agent,), {name: lambda self, ctx, name, args: None})()


def checked(verdict, paid):
    pay = tool(lambda: paid.append(1), name="pay", check=lambda ctx, args: verdict)
    return Agent(model=ScriptedModel(call("pay"), "Done."), tools=[pay])


def test_a_check_that_returns_its_error_refuses():
    agent = checked(ToolError("Too much."), paid := [])
    agent.chat().send("Pay")
    assert (agent.model.requests[-1].messages[-1].text, paid) == ("Too much.", [])


@pytest.mark.parametrize("verdict", [(False, "Too much."), ["Too much."]])
def test_a_check_that_may_mean_no_fails_the_turn(verdict):
    with pytest.raises(GraphDefinitionError, match="may mean yes or no"):
        checked(verdict, paid := []).chat().send("Pay")
    assert not paid


@pytest.mark.parametrize("count", [1, 1.0, 2])
def test_a_check_that_returns_a_count_fails_the_turn(count):
    with pytest.raises(GraphDefinitionError, match="may mean yes or no"):
        checked(count, paid := []).chat().send("Pay")
    assert not paid


def test_a_forgotten_context_does_not_use_up_an_approval(reopen):
    pay = tool(lambda ctx: ctx.context.append(1), name="pay", approval=True)
    agent, paid = Agent(model=ScriptedModel(call("pay"), "Done."), tools=[pay]), []
    agent.chat("t", reopen(), paid).send("Pay")
    with pytest.raises(InvalidInputError, match="context="):
        agent.chat("t", reopen()).resume(Approve(), role="operator")
    agent.chat("t", reopen(), paid).resume(Approve(), role="operator")
    assert paid == [1]


def test_a_decorated_setting_may_leave_out_self():
    class Brief(Agent):
        instructions = logged(lambda ctx: "Be brief.")

    Brief(model=(model := ScriptedModel("Yes."))).chat().send("Hi")
    assert model.requests[0].messages[0].text == "Be brief."
