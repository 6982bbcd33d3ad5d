"""A team that is built for each request costs little, and shares nothing with another's."""

import functools
import gc
import sys
import weakref
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Final, Literal

import pytest
from pydantic import BaseModel, Field

from handoffgraph import (
    Agent,
    AIMessage,
    GraphDefinitionError,
    Handoff,
    InMemorySaver,
    Supervisor,
    ToolCall,
    tool,
)
from handoffgraph.testing import ScriptedModel


class Caller:
    """Calls the first tool that it is offered, and then answers with the result."""

    def __init__(self, arguments="{}"):
        self.arguments = arguments
        self.requests = []

    async def complete(self, request, listener):
        self.requests.append(request)
        last = request.messages[-1]
        if last.role == "tool" or not request.tools:
            return AIMessage(last.text)
        call = ToolCall(f"c{len(self.requests)}", request.tools[0].name, self.arguments)
        return AIMessage(tool_calls=(call,))


def offered(make, **settings):
    """Return the tools in the first request of a new agent."""
    model = Caller()
    make(model=model, **settings).chat().send("Hi")
    return model.requests[0].tools


def calls_made_by(work):
    """Return how many Python functions `work` calls."""
    count = 0

    def count_call(frame, event, argument):
        nonlocal count
        count += event == "call"

    earlier = sys.getprofile()
    gc.disable()  # a collection runs finalizers that other tests have left
    sys.setprofile(count_call)
    try:
        work()
    finally:
        sys.setprofile(earlier)
        gc.enable()
    return count


# The work


def test_the_work_for_peers_grows_no_faster_than_their_handoffs():
    def build(size):
        names = [f"peer{number}" for number in range(size)]
        peers = [
            Agent(name=name, handoffs=[other for other in names if other != name]) for name in names
        ]
        Supervisor(model=Caller(), agents=peers, handoffs=names).chat()

    assert calls_made_by(lambda: build(40)) < 16 * calls_made_by(lambda: build(10))


def test_the_members_that_are_made_do_not_double_with_each_level():
    made = []

    class Level(Supervisor):
        def __init__(self, **settings):
            super().__init__(**settings)
            self.instructions = "Set after the checks."
            made.append(self.name)

    top = Level
    for number in range(10):
        top = type(f"Level{number}", (Level,), {"agents": (top,)})
    desk = top(model=Caller())
    assert len(made) == len(set(made)) == 11
    desk.chat()
    assert len(made) <= sum(range(12))


def test_a_function_of_scalars_is_read_by_the_first_instance_alone():
    def find(page: "int", size: int | None = None) -> str:
        """Find a page."""

    bare = calls_made_by(Agent)
    first, second = (calls_made_by(lambda: Agent(tools=[find])) - bare for _ in range(2))
    assert second < first / 3


def test_a_new_instance_goes_on_from_the_state_that_the_last_left_decoded():
    class Desk(Supervisor):
        agents = (Agent(name="clerk"),)

    saver = InMemorySaver()
    model = Caller('{"task": "Look."}')
    desk = Desk(model=model)
    for _ in range(30):
        desk.chat("long", saver).send("Hi")

    def turn_of(agent):
        chat = agent.chat("long", saver)
        return calls_made_by(lambda: chat.send("Hi"))

    same = min(turn_of(desk) for _ in range(3))
    new = min(turn_of(Desk(model=model)) for _ in range(3))
    assert new < same + 150


# Instances that differ


def test_each_team_has_members_of_its_own_even_under_a_supervisor_that_teams_share():
    user = ContextVar("user", default="nobody")

    class Clerk(Agent):
        def __init__(self):
            super().__init__()
            self.user = user.get()

        @tool
        def whoami(self) -> str:
            return self.user

    billing = Supervisor(name="billing", agents=[Clerk], handoffs=[Clerk])
    for member in (Clerk, billing):
        chats = []
        for name in ("ann", "bob"):
            user.set(name)
            chats.append(Supervisor(model=Caller(), agents=[member], handoffs=[member]).chat())
        assert [chat.send("Who?").text for chat in chats] == ["ann", "bob"]


@pytest.mark.parametrize("place", ["input", "payload", "output", "function", "method"])
def test_each_request_is_shown_the_schema_that_its_class_has_then(place):
    accounts = []

    class Order(BaseModel, json_schema_extra=lambda schema: schema.update(examples=accounts[:])):
        id: int

    class Shop:
        def find(self, order: Order) -> str: ...

    def by_order(order: Order) -> str: ...

    clerk = Agent(name="clerk")
    settings = {
        "input": {"agents": [Agent(name="clerk", input=Order)]},
        "payload": {"agents": [clerk], "handoffs": [Handoff(clerk, payload=Order)]},
        "output": {"output": Order},
        "function": {"tools": [by_order]},
        "method": {"tools": [Shop().find]},
    }[place]
    for user, other in [("of ann", "of bob"), ("of bob", "of ann")]:
        accounts[:] = [user]
        Order.__doc__ = f"An order {user}."
        model = ScriptedModel('{"id": 1}')
        Supervisor(model=model, **settings).chat().send("Hi")
        shown = repr((model.requests[0].tools, model.requests[0].output))
        assert (user in shown, other in shown) == (True, False)


def test_a_default_that_changes_in_place_is_read_again():
    accounts = []

    def find(among: list[str] = accounts) -> str:
        return among[0]

    for user in ("ann", "bob"):
        accounts[:] = [user]
        assert Agent(model=Caller(), tools=[find]).chat().send("Who?").text == user


Size = str


def test_a_postponed_annotation_is_read_as_its_name_stands(monkeypatch):
    def find(size: "Size" = "S") -> str:
        return size

    assert "enum" not in offered(Agent, tools=[find])[0].parameters["properties"]["size"]
    monkeypatch.setitem(globals(), "Size", Literal["S", "M"])
    assert offered(Agent, tools=[find])[0].parameters["properties"]["size"]["enum"] == ["S", "M"]


def test_a_member_that_replaces_another_in_its_place_is_used():
    class Clerk(Agent): ...

    class Sales(Agent): ...

    model = Caller()
    desk = Supervisor(model=model, agents=[Clerk])
    desk.agents = [Sales]
    desk.chat().send("Hi")
    assert [spec.name for spec in model.requests[0].tools] == ["ask_sales"]


def test_functions_and_methods_that_are_listed_call_their_own_objects():
    @dataclass
    class Account:
        user: str

        def whoami(self) -> str:
            return self.user

    def closure(user):
        def whoami() -> str:
            return user

        return whoami

    for user in ("ann", "bob"):
        for function in (closure(user), Account(user).whoami):
            assert Agent(model=Caller(), tools=[function]).chat().send("Who?").text == user


def test_a_function_that_changes_between_requests_is_read_again():
    def find(page: int = 1) -> str:
        """Before."""
        return "inner"

    assert offered(Agent, tools=[find])[0].description == "Before."
    find.__doc__ = "After."
    assert offered(Agent, tools=[find])[0].description == "After."
    find.__annotations__["page"] = float
    assert offered(Agent, tools=[find])[0].parameters["properties"]["page"]["type"] == "number"
    find.__defaults__ = (2.0,)
    assert offered(Agent, tools=[find])[0].parameters["properties"]["page"]["default"] == 2.0

    wrapper = functools.wraps(find)(lambda page: "outer")
    assert Agent(model=Caller(), tools=[wrapper]).chat().send("Hi").text == "outer"


def test_a_class_that_changes_between_requests_is_read_again():
    class Order(BaseModel):
        id: int

    class Desk(Supervisor):
        agents = (Agent(name="clerk", input=Order),)

    assert "description" not in offered(Desk)[0].parameters["properties"]["id"]
    Order.model_fields["id"].description = "Its number."
    Order.model_rebuild(force=True)
    Desk.ping = tool(lambda: "pong", name="ping")
    ping, ask = offered(Desk)
    assert (ping.name, ask.parameters["properties"]["id"]["description"]) == ("ping", "Its number.")

    Desk.before_tool_call = lambda self, ctx, name, args: None
    with pytest.raises(GraphDefinitionError, match="which nothing calls"):
        Desk()


def test_a_tool_that_is_added_to_agent_itself_is_offered(monkeypatch):
    monkeypatch.setattr(Agent, "ping", tool(lambda: "pong", name="ping"), raising=False)
    assert [spec.name for spec in offered(Agent)] == ["ping"]


def test_a_subclass_has_a_schema_of_its_own():
    class Order(BaseModel):
        id: int

    class Rush(Order):
        by: str

    for cls in (Order, Rush):
        [ask] = offered(Supervisor, agents=[Agent(name="clerk", input=cls)])
        assert ask.parameters == cls.model_json_schema()


@pytest.mark.parametrize("typed", [False, True])
def test_a_change_to_one_teams_schema_does_not_reach_another(typed):
    class Order(BaseModel):
        id: int

    def find(page: int = 1) -> str:
        return "found"

    settings = {"tools": [find], "agents": [Agent(name="clerk", input=Order if typed else None)]}
    for spec in offered(Supervisor, **settings):
        spec.parameters["properties"].clear()
    assert [len(spec.parameters["properties"]) for spec in offered(Supervisor, **settings)] == [
        1,
        1,
    ]


def test_a_change_to_one_tools_schema_does_not_reach_another_in_its_team():
    class Desk(Supervisor):
        agents = (Agent(name="clerk"), Agent(name="sales"))

        def before_model(self, ctx, request):
            request.tools[0].parameters["properties"]["task"]["maxLength"] = 80

    limits = [spec.parameters["properties"]["task"].get("maxLength") for spec in offered(Desk)]
    assert limits == [80, None]


def test_nothing_that_a_request_defined_outlives_it():
    def request():
        class Order(BaseModel):
            id: int = Field(gt=0)

        class Keys:
            user: Final[str] = "ann"

        def find(orders: list[int]) -> str:
            return "found"

        class Clerk(Agent):
            input = output = Order
            Shared = Keys
            tools = (find,)

        class Desk(Supervisor):
            agents = (Clerk,)
            handoffs = (Handoff(Clerk),)

        model = Caller('{"id": 0}')
        desk = Desk(model=model)
        assert "greater than 0" in desk.chat().send("Hi").text
        return [weakref.ref(each) for each in (Order, Keys, find, Clerk, Desk, model, desk)]

    references = request()
    Agent(model=Caller()).chat().send("Hi")  # an idle worker thread may hold its last job
    gc.collect()
    gc.collect()
    assert [each() for each in references if each()] == []
