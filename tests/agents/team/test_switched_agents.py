"""An agent or a handoff that is not enabled is reached by no route, and gives up what it holds."""

from typing import TypedDict

import pytest
from pydantic import BaseModel
from team_kit import results, sent, texts

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    Approve,
    Command,
    GraphDefinitionError,
    Handoff,
    InMemorySaver,
    InvalidInputError,
    Limits,
    MessagesState,
    NotEnabledError,
    Send,
    Staff,
    StateGraph,
    Supervisor,
    ToolContext,
    interrupt,
    tool,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, call, crash_test

BARRED = "The transfer was not made: it is not available."
ASK = call("ask_ann", task="Pay.")
TO_ANN = call("transfer_to_ann")


class World:
    def __init__(self, *off):
        self.off = set(off)
        self.paid = []


def agent_on(ctx):
    return ctx.agent not in ctx.context.off


async def route_on(ctx):
    return "route" not in ctx.context.off


@tool(approval=lambda ctx, args: args["cents"] > 1)
def pay(ctx: ToolContext, cents: int = 1) -> str:
    """Pay."""
    ctx.context.paid.append(cents)
    return "paid"


@tool(read_only=True)
def escalate() -> Command:
    """Escalate."""
    return Command(goto="ann")


def member(name="ann", **settings):
    return Agent(name=name, tools=(pay,), enabled=agent_on, **settings)


def desk(model, *members, **settings):
    members = members or (member(),)
    return Supervisor(name="desk", model=model, agents=members, enabled=agent_on, **settings)


def names(request):
    return [spec.name for spec in request.tools]


@pytest.mark.parametrize(
    ("off", "handoffs", "guess"),
    [
        ("ann", (), "ask_ann"),
        ("ann", ("ann",), "transfer_to_ann"),
        ("route", (Handoff("ann", enabled=route_on),), "transfer_to_ann"),
        ("route", (Handoff(Staff("ann_desk"), enabled=route_on),), "transfer_to_ann_desk"),
    ],
)
@pytest.mark.parametrize("when", ["before the request", "during it"])
def test_a_model_cannot_reach_it(open_chat, off, handoffs, guess, when):
    world = World(off) if when == "before the request" else World()

    def answer(request):
        world.off.add(off)
        return "No." if results(request) else call(guess, task="Pay.")

    model = FunctionModel(answer)
    reply = open_chat(desk(model, handoffs=handoffs), context=world).send("Pay")
    first, last = model.requests
    assert (guess in names(first)) == (when == "during it")
    assert guess not in names(last)
    assert results(last) == [f"There is no tool {guess!r}. The tools are {names(last)}."]
    assert (reply.status, reply.path) == ("done", ("desk",))


@pytest.mark.parametrize("off", ["ann", "route"])
def test_code_cannot_reach_it_and_no_model_hears_its_name(open_chat, off):
    class Desk(Supervisor):
        agents = (member(), member("bob"))
        handoffs = (Handoff("ann", offered=False, enabled=route_on),)
        tools = (escalate,)

        def after_delegate(self, ctx, name, result):
            return Command(goto="ann")

    model = ScriptedModel(desk=[call("escalate"), call("ask_bob", task="Go."), "No."], bob="Hm.")
    assert open_chat(Desk(model=model), context=World(off)).send("Hi").path == ("desk",)
    assert results(model.requests[-1]) == [f"The tool ran. {BARRED}", f"Hm.\n[{BARRED}]"]


@pytest.mark.parametrize("goto", ["next", ["next"], Send("next", {"messages": []})])
def test_a_jump_out_of_a_node_is_barred_too(run, goto):
    @tool(read_only=True)
    def leave() -> Command:
        """Leave."""
        return Command(graph=Command.PARENT, goto=goto)

    model = ScriptedModel(call("leave"), "No.")
    agent = Agent(model=model, tools=(leave,), handoffs=(Handoff("next", enabled=route_on),))
    builder = StateGraph(MessagesState).add_node("next", lambda state: pytest.fail("It ran."))
    builder.add_node("agent", agent.compile(), destinations=("next",)).add_edge(START, "agent")
    run(builder.compile(), {"messages": "Hi"}, context=World("route"))
    assert results(model.requests[-1]) == [f"The tool ran. {BARRED}"]


def test_the_conversation_goes_to_the_nearest_enabled_agent_above(open_chat):
    team = Supervisor(name="team", agents=(member(),), handoffs=("ann",), enabled=agent_on)
    model = ScriptedModel(
        desk=[call("transfer_to_team"), "Desk here.", "Still here."], team=TO_ANN, ann="Ann here."
    )
    world = World()
    chat = open_chat(desk(model, team, handoffs=("team",)), context=world)
    chat.send("Hi")
    world.off = {"team"}
    reply = chat.send("Again")
    assert (reply.text, reply.path) == ("Desk here.", ("ann", "team", "desk"))
    *_, note, asked = texts(model.requests[-1].messages)
    assert asked == "Again"
    assert "ann " not in note and "team" not in note
    world.off = set()
    assert chat.send("And now?").path == ("desk",)


def test_a_peer_gives_way_to_the_one_that_starts(open_chat):
    ann = Supervisor(name="ann", agents=(member("bob"),), handoffs=("bob",), enabled=agent_on)
    model = ScriptedModel(
        front=[TO_ANN, "Front.", "Still."], ann=call("transfer_to_bob"), bob=call("pay", cents=2)
    )
    world = World()
    chat = open_chat(Agent(name="front", model=model, handoffs=(ann,)), context=world)
    chat.send("Pay")
    world.off = {"ann"}
    assert chat.resume(Approve(), role="operator").text == "Front."
    assert (names(model.requests[-1]), world.paid) == ([], [])
    assert chat.send("Hi").path == ("front",)


def test_giving_way_uses_up_no_handoff_also_after_a_pause(open_chat):
    model = ScriptedModel(
        desk=[TO_ANN, call("pay", cents=2), call("transfer_to_bob")], ann="Ann.", bob="Bob."
    )
    rules = {"handoffs": ("ann", "bob"), "tools": (pay,), "limits": Limits(handoffs=1)}
    world = World()
    chat = open_chat(desk(model, member(), member("bob"), **rules), context=world)
    chat.send("Hi")
    world.off = {"ann"}
    chat.send("Pay")
    assert chat.resume(Approve(), role="operator").text == "Bob."


def test_a_supervisor_that_sees_only_its_task_gets_the_users_message():
    team = Supervisor(name="team", agents=(member(),), handoffs=("ann",), sees="task")
    model = ScriptedModel(desk=call("transfer_to_team"), team=[TO_ANN, "Team."], ann="Ann.")
    world = World()
    chat = desk(model, team, handoffs=("team",)).chat(context=world)
    chat.send("Hi")
    world.off = {"ann"}
    assert chat.send("Again").text == "Team."
    assert model.requests[-1].messages[-1].text == "Again"


def test_a_holder_with_an_approval_gives_way_on_the_record(saver):
    model = ScriptedModel(desk=[TO_ANN, "Half is paid."], ann=[[call("pay"), call("pay", cents=2)]])
    world = World()
    chat = desk(model, handoffs=("ann",)).chat("t", saver, context=world)
    chat.send("Pay")
    world.off = {"ann"}
    assert chat.resume(Approve(), role="operator").agent == "desk"
    assert world.paid == [1]
    assert "These tools had run: pay (finished)." in model.requests[-1].messages[-1].text
    last = [event for event in saver.audit("t", content=True) if event.kind == "transfer"][-1]
    assert (last.name, last.content["from"], last.content["disabled"]) == ("desk", "ann", True)


@pytest.mark.parametrize("off", ["ann", "team"])
def test_a_task_whose_approval_waits_fails_and_says_what_had_run(open_chat, off):
    team = Supervisor(name="team", agents=(member(),), enabled=agent_on)
    model = ScriptedModel(
        desk=[call("ask_team", task="Pay."), "Half."],
        team=[ASK, "Half."],
        ann=[call("pay"), call("pay", cents=2)],
    )
    world = World()
    chat = open_chat(desk(model, team), context=world)
    chat.send("Pay")
    world.off = {off}
    assert chat.resume(Approve(), role="operator").text == "Half."
    assert (world.paid, len(sent(model, "ann"))) == ([1], 2)
    assert results(sent(model, "team" if off == "ann" else "desk")[-1]) == [
        "The task was stopped: the agent that had it is not available. "
        "These tools had run: pay (finished)."
    ]


def test_a_team_that_is_enabled_again_has_every_call_answered(open_chat):
    team = Supervisor(name="team", agents=(member(),), enabled=agent_on)
    to_team = call("transfer_to_team")
    model = ScriptedModel(
        desk=[to_team, "Later.", to_team], team=[ASK, "Back."], ann=call("pay", cents=2)
    )
    world = World()
    chat = open_chat(desk(model, team, handoffs=("team",)), context=world)
    chat.send("Pay")
    world.off = {"team"}
    assert chat.resume(Approve(), role="operator").text == "Later."
    world.off = set()
    assert chat.send("Now?").text == "Back."
    assert "No tool had run." in results(model.requests[-1])[0]
    assert world.paid == []


def test_a_graph_that_has_asked_a_question_does_not_go_on(open_chat):
    def ask(state):
        interrupt("Sure?")
        world.paid.append(1)
        return {"messages": [AIMessage("Paid.")]}

    graph = StateGraph(MessagesState).add_node("ask", ask).add_edge(START, "ask").compile()
    ann = Agent.from_graph(graph, name="ann", description="Pays.", enabled=agent_on)
    world = World()
    chat = open_chat(desk(ScriptedModel(ASK, "No."), ann), context=world)
    chat.send("Pay")
    world.off = {"ann"}
    assert chat.resume().text == "No."
    assert (world.paid, list(chat.pending())) == ([], [])


def test_staff_cannot_make_it_run(open_chat):
    model = ScriptedModel(desk="Desk here.")
    world = World("ann")
    chat = open_chat(desk(model, handoffs=("ann",)), context=world)
    chat.take_over(actor="sam")
    chat.send("Hi")
    with pytest.raises(InvalidInputError, match="'ann', which is not enabled"):
        chat.hand_back(actor="sam", to="ann")
    world.off = set()
    chat.hand_back(actor="sam", to="ann", note="Be kind.")
    world.off = {"ann"}
    assert chat.resume().agent == "desk"
    assert any("Be kind." in text for text in texts(model.requests[0].messages))


def test_with_the_top_agent_off_nothing_runs_and_nothing_is_lost(open_chat):
    model = ScriptedModel(desk=TO_ANN, ann=[call("pay", cents=2), "Paid."])
    world = World("desk")
    chat = open_chat(desk(model, handoffs=("ann",)), context=world)
    with pytest.raises(NotEnabledError, match="top agent"):
        chat.send("Pay")
    assert not model.requests
    world.off = set()
    assert chat.resume().status == "paused"
    world.off = {"desk"}
    with pytest.raises(NotEnabledError):
        chat.resume(Approve(), role="operator")
    assert world.paid == []
    world.off = set()
    assert chat.resume().text == "Paid."
    assert world.paid == [2]


def test_in_a_graph(run):
    class Job(TypedDict, total=False):
        result: str

    model = ScriptedModel(ASK, "No.")
    node = desk(model).as_node(task="Pay.", output_key="result")
    graph = StateGraph(Job).add_node("desk", node).add_edge(START, "desk").compile()
    assert run(graph, {}, context=World("ann")) == {"result": "No."}
    assert [names(request) for request in model.requests] == [[], []]
    with pytest.raises(NotEnabledError):
        run(graph, {}, context=World("desk"))


def test_a_compiled_teams_holder_gives_way(run):
    model = ScriptedModel(desk=[TO_ANN, "Desk here."], ann="Ann here.")
    graph = desk(model, handoffs=("ann",)).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    run(graph, {"messages": "Hi"}, config, context=World())
    state = run(graph, {"messages": "Again"}, config, context=World("ann"))
    assert state["messages"][-1].text == "Desk here."


def test_an_agents_switch_sees_the_same_whoever_asks(open_chat):
    seen = set()

    class Login(BaseModel):
        verified: bool = False

    class Ann(Agent):
        Shared = Login

        def enabled(self, ctx):
            seen.add((ctx.agent, ctx.scratch, ctx.input, ctx.metadata["tenant"]))
            return ctx.shared.verified

    @tool
    def verify() -> Command:
        """Verify."""
        return Command(update={"verified": True})

    door = Agent(name="door", tools=(verify,), Shared=Login, Scratch=Login)
    model = ScriptedModel(
        desk=[call("ask_door", task="Check."), ASK, "Done."],
        door=[call("verify"), "Ok."],
        ann="Hi.",
    )
    team = Supervisor(name="desk", model=model, agents=(door, Ann))
    open_chat(team, metadata={"tenant": "acme"}).send("Hi")
    first, second, _ = sent(model, "desk")
    assert (names(first), names(second)) == (["ask_door"], ["ask_door", "ask_ann"])
    assert seen == {("ann", None, None, "acme")}


def test_a_members_broken_switch_stops_the_run_and_reaches_no_model():
    broken = tool(name="broken", enabled=lambda ctx: None)(lambda: "ran")
    model = ScriptedModel(ASK)
    with pytest.raises(NotEnabledError, match="returned None"):
        desk(model, Agent(name="ann", tools=(broken,))).chat(context=World()).send("Hi")
    assert len(model.requests) == 1


@pytest.mark.parametrize("enabled", [None, "no", 0, lambda: True])
def test_what_is_no_switch_is_refused_when_it_is_defined(enabled):
    with pytest.raises(GraphDefinitionError, match="enabled"):
        Agent(enabled=enabled)
    with pytest.raises(GraphDefinitionError, match="Handoff's enabled"):
        desk(ScriptedModel(), handoffs=(Handoff("ann", enabled=enabled),))


def test_giving_way_survives_any_crash():
    @tool
    def finish(ctx: ToolContext) -> str:
        """Finish."""
        ctx.context.paid.append(1)
        ctx.context.off.add("ann")
        return "finished"

    def answer(request):
        if request.agent == "ann":
            return call("finish")
        return request.messages[-1].text if results(request) else TO_ANN

    def team():
        ann = Agent(name="ann", tools=(finish,), enabled=agent_on)
        return desk(FunctionModel(answer), ann, handoffs=("ann",))

    for run in crash_test(team, "Go", context=World):
        if run.context.paid:
            assert run.context.paid == [1]
            assert run.replies[0].path == ("desk", "ann", "desk")
            assert "These tools had run: finish" in run.replies[0].text
