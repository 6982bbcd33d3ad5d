"""Agents that hand off to each other with no supervisor."""

import copy
import operator
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from team_kit import add, pay, results, sent, texts

from handoffgraph import (
    START,
    Agent,
    Approve,
    Command,
    GraphDefinitionError,
    Handoff,
    InMemorySaver,
    InvalidInputError,
    Limits,
    MessagesState,
    Staff,
    StateGraph,
    Supervisor,
    UndeclaredDestinationError,
    tool,
)
from handoffgraph.hosting import holders_of, peers_of, roles_of
from handoffgraph.testing import ScriptedModel, call, crash_test


def to(name, **arguments):
    return call(f"transfer_to_{name}", **arguments)


def offered(request):
    return [spec.name for spec in request.tools]


class Hotels(Agent):
    """Books hotels."""

    tools = (add, pay)
    handoffs = ("flights",)


class Flights(Agent):
    """Books flights."""

    handoffs = (Hotels,)


class Trains(Agent):
    def __init__(self, timetable):
        super().__init__(instructions=timetable)


class Desk(Supervisor):
    agents = (Agent(name="orders", tools=(add, pay)), Agent(name="refunds"))
    handoffs = ("refunds", "flights")


def cars_to(target):
    return Agent(name="cars", handoffs=(target,))


def pair(model):
    """Two instances that name each other, so that a chat can be opened on either."""
    first = Flights(model=model)
    second = Hotels(model=model)
    first.handoffs = (second,)
    second.handoffs = (first,)
    return first, second


def test_the_holder_keeps_the_conversation_and_its_own_calls(open_chat):
    model = ScriptedModel(
        flights=[to("hotels", reason="A bed."), "Flying."],
        hotels=[call("add", a=1, b=2), "Three.", "Still here.", to("flights")],
    )
    chat = open_chat(Flights(model=model))
    paths = [chat.send(text).path for text in ("one", "two", "three")]
    assert paths == [("flights", "hotels"), ("hotels",), ("hotels", "flights")]
    assert results(sent(model, "hotels")[2]) == ["3"]
    assert results(sent(model, "flights")[1]) == ["Transferred to hotels."]
    assert offered(sent(model, "hotels")[0]) == ["add", "pay", "transfer_to_flights"]
    assert "A bed." in texts(sent(model, "hotels")[0].messages)[-1]


def test_a_peer_gets_no_way_back_that_it_did_not_declare():
    model = ScriptedModel(to("cars"), to("flights"), "No.")
    reply = Flights(model=model, handoffs=(Agent(name="cars"),)).chat().send("hi")
    assert (reply.agent, offered(model.requests[1])) == ("cars", [])


@pytest.mark.parametrize("depth", [0, 1])
def test_the_customer_sees_each_peer_by_name(open_chat, depth):
    chat = open_chat(Flights(model=ScriptedModel(to("hotels"), "Hello")))
    events = list(chat.stream("hi", depth=depth))
    assert [(e.type, e.agent) for e in events] == [
        ("handoff", "flights"),
        ("text", "hotels"),
        ("done", "hotels"),
    ]


def test_classes_in_a_ring_are_each_made_once_and_any_can_start():
    made = []

    class Counted(Agent):
        def __init__(self, **overrides):
            made.append(self.name)
            super().__init__(**overrides)

    class A(Counted): ...

    class B(Counted): ...

    class C(Counted): ...

    A.handoffs, B.handoffs, C.handoffs = (B, C), (C,), (A,)
    model = ScriptedModel(to("c"), to("a"), to("b"), "Round.")
    assert B(model=model).chat().send("hi").path == ("b", "c", "a", "b")
    assert made == ["b", "c", "a"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_class_stands_for_the_instance_that_another_peer_names(order):
    cars = cars_to(Hotels(instructions="Only suites."))
    model = ScriptedModel(to("hotels"), "Yes.")
    Flights(model=model, handoffs=(Hotels, cars)[::order]).chat().send("hi")
    assert model.requests[1].messages[0].text == "Only suites."


def test_a_copy_takes_the_place_of_its_original():
    flights = copy.copy(pair(None)[0])
    flights.model = ScriptedModel(to("hotels"), to("flights"), "Back.")
    assert flights.chat().send("hi").path == ("flights", "hotels", "flights")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (Hotels, r"'hotels' hands off to 'flights'.* Hotels\.handoffs = \(Flights,\)"),
        (lambda: Flights(handoffs=(Hotels, "cars")), r"'cars'.*\['hotels'\].*Correct the name"),
        (lambda: Flights(handoffs=(Flights,)), "cannot hand off to itself"),
        (lambda: Flights(handoffs=(Desk, "orders")), "through its own supervisor"),
        (lambda: Flights(handoffs=(Hotels(), cars_to(Hotels()))), "Two agents.*'hotels'"),
        (lambda: Flights(handoffs=(Hotels, cars_to(Agent(name="hotels")))), "Two agents.*'hotels'"),
        (lambda: Flights(handoffs=(Hotels(handoffs=(Flights(),)),)), "write 'flights' in its"),
        (lambda: Flights(handoffs=(Desk, Agent(name="orders"))), "Two agents.*'orders'"),
        (lambda: Flights(handoffs=(Hotels, cars_to(Staff("hotels")))), "clashes"),
        (lambda: Flights(handoffs=(Trains,)), r"needs arguments. Give an instance, Trains\("),
        (lambda: Desk(handoffs=(Agent(name="cars"),)), "'cars', which is not among its agents"),
        (Flights, "no model. Give it or the agent that starts"),
    ],
)
def test_a_team_that_cannot_work_says_how_to_mend_it(build, message):
    with pytest.raises(GraphDefinitionError, match=message):
        build().chat()


def test_a_supervisor_is_a_peer_with_its_members(open_chat):
    model = ScriptedModel(
        flights=[to("desk"), to("desk")],
        desk=[call("ask_orders", task="17"), to("refunds"), to("flights"), "Me again."],
        orders=[call("pay", cents=5), "Late."],
        refunds=["Which card?", to("desk")],
    )
    paid = []
    chat = open_chat(Flights(model=model, handoffs=(Desk,)), context=paid)
    assert chat.send("one").status == "paused"
    reply = chat.resume(Approve({"cents": 4}), role="operator")
    assert reply.path == ("flights", "desk", "refunds")
    reply = chat.send("two")
    assert (reply.path, paid) == (("refunds", "desk", "flights", "desk"), [4])
    assert offered(sent(model, "refunds")[0]) == ["transfer_to_desk"]


def test_a_supervisor_starts_with_a_peer_that_is_not_its_member():
    model = ScriptedModel(to("flights"), to("desk"), "Back.")
    desk = Desk(model=model, handoffs=(Flights(handoffs=("desk",)),))
    assert desk.chat().send("hi").path == ("desk", "flights", "desk")


def test_peers_share_keys_and_may_have_models_of_their_own(open_chat):
    class Keys:
        booked: Annotated[list[str], operator.add]

    class More(Keys):
        nights: int = 1

    @tool
    def book(ctx, what: str):
        """Book."""
        return Command(update={"booked": [f"{what} {dict(ctx.shared).get('nights')}"]})

    own = ScriptedModel(call("book", what="bed"), "Done.")
    hotels = Hotels(Shared=More, tools=(book,), model=own)
    model = ScriptedModel(call("book", what="seat"), to("hotels"))
    flights = Flights(model=model, Shared=Keys, tools=(book,), handoffs=(hotels,))
    chat = open_chat(flights, shared={"nights": 3})
    chat.send("hi")
    assert dict(chat.shared()) == {"booked": ["seat None", "bed 3"], "nights": 3}


def test_a_peer_has_the_starters_guards_and_then_its_own():
    seen = []

    class Notes:
        def __init__(self, label):
            self.label = label

        def before_model(self, ctx, request):
            seen.append(f"{self.label} {ctx.agent}")

    team_wide = Notes("team")
    hotels = Hotels(guards=(Notes("own"), team_wide))
    model = ScriptedModel(to("hotels"), "Yes.")
    Flights(model=model, guards=(team_wide,), handoffs=(hotels,)).chat().send("hi")
    assert seen == ["team flights", "team hotels", "own hotels"]


def test_the_starters_limits_bound_the_whole_turn():
    model = ScriptedModel(flights=[to("hotels")] * 2, hotels=[to("flights")] * 2)
    reply = Flights(model=model, limits=Limits(handoffs=2)).chat().send("hi")
    assert (reply.status, reply.path) == ("limit", ("flights", "hotels", "flights"))


def test_a_peers_own_limits_bound_its_part_of_each_turn_with_its_members(open_chat):
    model = ScriptedModel(
        flights=[to("desk")],
        desk=[call("ask_orders", task="17"), "Late.", call("ask_orders", task="18")],
        orders=[call("pay", cents=5), "Late.", *[call("add", a=1, b=1)] * 3],
    )
    desk = Desk(limits=Limits(model_calls=4))
    chat = open_chat(Flights(model=model, handoffs=(desk,)), context=[])
    chat.send("one")
    assert chat.resume(Approve(), role="operator").usage.model_calls == 5
    reply = chat.send("two")
    assert (reply.status, reply.usage.model_calls) == ("limit", 4)


def test_a_thread_that_is_opened_on_another_peer_stays_with_its_holder(reopen):
    model = ScriptedModel(
        hotels=[call("pay", cents=5), "Paid.", "Still me.", to("flights")],
        flights=["Flying.", "Still flying."],
    )
    flights, hotels = pair(model)
    paid = []

    def on(agent):
        return agent.chat("t", reopen(), context=paid)

    on(hotels).send("one")
    assert on(flights).resume().agent == "hotels"
    assert on(flights).resume(Approve(), role="operator").path == ("hotels",)
    assert on(flights).send("two").path == ("hotels",)
    assert on(flights).send("three").path == ("hotels", "flights")
    assert (on(hotels).send("four").path, paid) == (("flights",), [5])
    assert results(sent(model, "hotels")[2]) == ["paid"]


def test_an_agent_keeps_its_threads_when_it_gains_or_loses_a_peer(reopen):
    model = ScriptedModel(
        desk=[to("refunds"), to("flights"), to("refunds")],
        refunds=["One.", to("desk"), "Three.", "Four."],
        flights=["Two."],
    )
    alone = Desk(model=model, handoffs=("refunds",))
    joined = Desk(model=model, handoffs=("refunds", Flights(handoffs=("desk",))))
    alone.chat("t", reopen()).send("one")
    assert joined.chat("t", reopen()).send("two").path == ("refunds", "desk", "flights")
    assert alone.chat("t", reopen()).send("three").path == ("desk", "refunds")
    assert alone.chat("t", reopen()).send("four").path == ("refunds",)
    assert not any("desk has handed" in text for text in texts(sent(model, "desk")[-1].messages))


def test_a_peers_member_that_has_left_leaves_the_chat_to_that_peer(reopen):
    model = ScriptedModel(to("desk"), to("refunds"), "One.")
    Flights(model=model, handoffs=(Desk,)).chat("t", reopen()).send("one")
    model = ScriptedModel(call("ask_orders", task="17"), call("pay", cents=5))
    smaller = Desk(agents=Desk.agents[:1], handoffs=())
    reply = Flights(model=model, handoffs=(smaller,)).chat("t", reopen()).send("two")
    assert (reply.status, reply.agent) == ("paused", "desk")


@pytest.mark.parametrize("target", ["flights", "hotels", "desk", "refunds"])
def test_staff_get_the_chat_from_a_peer_and_hand_it_to_any(open_chat, target):
    hotels = Hotels(handoffs=(Desk, Staff("billing")))
    model = ScriptedModel(to("hotels"), to("billing"), "Here.", "Still here.")
    flights = Flights(model=model, handoffs=(hotels,))
    assert holders_of(flights) == ["flights", "hotels", "desk", "refunds"]
    assert roles_of(flights) == {"operator", "billing"}
    assert [peer.name for peer in peers_of(flights)] == ["hotels", "desk"]

    chat = open_chat(flights)
    assert chat.send("one").status == "staff"
    chat.say("Sorted.", actor="sam")
    with pytest.raises(InvalidInputError, match="Cannot hand back to 'orders'"):
        chat.hand_back(actor="sam", to="orders")
    chat.hand_back(actor="sam", to=target)
    assert [chat.send(text).path for text in ("two", "three")] == [(target,)] * 2


def test_an_imported_history_is_the_starters_whichever_peer_goes_on(reopen):
    model = ScriptedModel(hotels=[to("flights")], flights=["Yes."])
    flights, hotels = pair(model)
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    hotels.chat("t", reopen()).import_history(history)
    assert flights.chat("t", reopen()).send("Fly?").path == ("hotels", "flights")
    assert texts(model.requests[0].messages) == ["Hi", "Hello", "Fly?"]


def test_a_peer_that_sees_only_its_task_is_not_shown_the_conversation():
    model = ScriptedModel(to("hotels", reason="Oslo"), "Yes.")
    Flights(model=model, handoffs=(Handoff(Hotels, sees="task"),)).chat().send("I am Ann.")
    assert "Ann" not in "".join(texts(model.requests[1].messages))


def test_no_crash_loses_the_holder_or_pays_twice():
    def team():
        hotels = [call("pay", cents=5), "Paid.", to("flights")]
        return Flights(model=ScriptedModel(flights=[to("hotels"), "Bye."], hotels=hotels))

    for run in crash_test(team, "one", "two", context=list):
        assert [reply.path for reply in run.replies] == [
            ("flights", "hotels"),
            ("hotels", "flights"),
        ]
        assert run.context == [5] or (run.context == [] and run.chat.open_calls())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(1, 2), max_size=3)), max_size=4))
def test_the_holder_never_depends_on_which_peer_is_opened(turns):
    team = [Agent(name=name) for name in "abc"]
    for agent in team:
        agent.handoffs = [each for each in team if each is not agent]
    saver = InMemorySaver()
    holder = turns[0][0] if turns else 0
    for opened, moves in turns:
        path = [holder]
        for move in moves:
            path.append((path[-1] + move) % 3)
        model = ScriptedModel(*[to("abc"[each]) for each in path[1:]], "Done.")
        for agent in team:
            agent.model = model
        reply = team[opened].chat("t", saver).send("hi")
        assert reply.path == tuple("abc"[each] for each in path)
        holder = path[-1]


# As graphs


def test_compiled_peers_run_alone_and_keep_their_holder(run):
    team = Flights(model=ScriptedModel(to("hotels"), "One.", "Two."))
    graph = team.compile(InMemorySaver(), peers=True)
    config = {"configurable": {"thread_id": "t"}}
    run(graph, {"messages": [("user", "one")]}, config)
    state = run(graph, {"messages": [("user", "two")]}, config)
    assert list(state) == ["messages"]
    assert [each.name for each in state["messages"]] == [None, "hotels", None, "hotels"]


def test_peers_are_drawn_with_their_handoffs():
    drawing = Flights(model=ScriptedModel()).compile(peers=True).get_graph()
    assert list(drawing.nodes) == ["__start__", "flights", "hotels", "__end__"]
    assert {(edge.source, edge.target) for edge in drawing.edges if edge.data} == {
        ("flights", "hotels"),
        ("hotels", "flights"),
    }


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("target", [Hotels, Trains, Hotels(limits=Limits(cost=1))])
def test_without_peers_a_class_names_a_node_and_the_graph_is_that_of_a_name(run, target, wrapped):
    model = ScriptedModel(call("pay", cents=5), to(target.name))
    saver = InMemorySaver()

    def graph(handoff):
        agent = Flights(model=model, tools=(pay,), handoffs=(handoff,)).compile()
        builder = StateGraph(MessagesState).add_edge(START, "flights")
        node = (lambda state: agent.invoke(state)) if wrapped else agent
        builder.add_node("flights", node, destinations=[target.name])
        builder.add_node(target.name, lambda state: {"messages": [("assistant", "Outside.")]})
        return builder.compile(saver)

    config = {"configurable": {"thread_id": "t"}}
    paid = []
    run(graph(target.name), {"messages": [("user", "hi")]}, config, context=paid)
    state = run(graph(target), Command(resume=Approve(), role="operator"), config, context=paid)
    assert (texts(state["messages"]), paid) == (["hi", "Outside."], [5])


def test_a_compiled_agent_that_runs_alone_says_how_to_bring_in_its_peer_and_runs_no_then(run):
    ran = []
    handoff = Handoff(Hotels, then=lambda ctx, payload: ran.append(payload))
    graph = Flights(model=ScriptedModel(to("hotels")), handoffs=(handoff,)).compile()
    with pytest.raises(UndeclaredDestinationError, match="or pass peers=True"):
        run(graph, {"messages": [("user", "hi")]})
    assert ran == []


def test_a_compiled_supervisor_says_how_to_bring_in_its_peer():
    desk = Desk(model=ScriptedModel(), handoffs=(Flights(handoffs=("desk",)),))
    with pytest.raises(GraphDefinitionError, match="or pass peers=True"):
        desk.compile()
    assert "flights" in desk.compile(peers=True).get_graph().nodes


def test_a_name_that_no_peer_has_is_a_node_of_the_graph_around(run):
    model = ScriptedModel(to("hotels"), ["Wait.", to("human")])
    team = Flights(model=model, handoffs=(Hotels(handoffs=("human",)),))
    builder = StateGraph(MessagesState)
    builder.add_node("bot", team.compile(peers=True), destinations=["human"])
    builder.add_node("human", lambda state: {"messages": [("assistant", "Here.")]})
    state = run(builder.add_edge(START, "bot").compile(), {"messages": [("user", "hi")]})
    assert texts(state["messages"]) == ["hi", "Wait.", "Here."]


def test_a_task_passes_between_peers_and_the_last_one_answers(run):
    class Room(BaseModel):
        number: int

    class State(MessagesState):
        room: Room

    model = ScriptedModel(to("hotels"), '{"number": 7}')
    team = Flights(model=model, handoffs=(Hotels(output=Room),))
    builder = StateGraph(State).add_node("book", team.as_node("Find a bed.", "room", peers=True))
    state = run(builder.add_edge(START, "book").compile(), {"messages": []})
    assert (state["room"], state["messages"]) == (Room(number=7), [])
    assert "Find a bed." in texts(model.requests[1].messages)
