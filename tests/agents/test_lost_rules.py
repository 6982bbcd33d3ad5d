"""A definition that would silently lose a tool, its rules or a setting is refused."""

import functools

import pytest

from handoffgraph import Agent, GraphDefinitionError, tool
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

    model = ScriptedModel("Done.")
    Writer(model=model).chat().send("Go")
    [request] = model.requests
    assert (request.messages[0].text, request.tools[0].name) == ("Write a pdf.", "handoff")
