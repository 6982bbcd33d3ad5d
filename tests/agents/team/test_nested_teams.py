"""Teams inside teams, and what travels with a task or a transfer."""

import json
import threading
from typing import TypedDict

import pytest
from pydantic import BaseModel
from team_kit import add, desk, pay, results, sent, texts

from handoffgraph import (
    START,
    Agent,
    Approve,
    Command,
    GraphDefinitionError,
    Handoff,
    Image,
    InvalidInputError,
    MessagesState,
    ModelError,
    Reject,
    RunCancelledError,
    StateGraph,
    Supervisor,
    ToolContext,
    interrupt,
    tool,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, call

PAY = call("pay", cents=5)
CY = Agent(name="cy")


class Order(BaseModel):
    id: int


def ask(name, task="x"):
    return call(f"ask_{name}", task=task)


def to(name, **arguments):
    return call(f"transfer_to_{name}", **arguments)


def firm(model, top=None, ann=None, bob=None, **middle):
    """boss leads cy and desk, which leads ann and bob."""
    members = [desk(None, ann, bob, **middle), CY]
    return Supervisor(name="boss", model=model, agents=members, **(top or {}))


@pytest.mark.parametrize(
    ("answer", "paid"),
    [(Approve(), [5]), (Approve(arguments={"cents": 2}), [2]), (Reject("no"), [])],
)
def test_a_request_from_two_levels_down_takes_one_answer(open_chat, answer, paid):
    model = ScriptedModel(ask("desk"), ask("ann"), PAY, "ann's", "desk's", "boss's")
    chat = open_chat(firm(model), context=(ran := []))
    assert chat.send("hi").status == "paused"
    (request,) = chat.pending()
    assert (request.agent, request.arguments) == ("ann", {"cents": 5})
    reply = chat.resume({request.id: answer}, role="operator")
    assert (reply.text, ran, results(model.requests[-1])) == ("boss's", paid, ["desk's"])
    assert texts(chat.history()) == ["hi", "boss's"]
    assert {n: u.model_calls for n, u in reply.usage.by_agent.items()} == dict.fromkeys(
        ("boss", "desk", "ann"), 2
    )
    assert sum(u.total_tokens for u in reply.usage.by_agent.values()) == reply.usage.total_tokens


def test_the_conversation_goes_into_a_team_and_back_out_twice(open_chat):
    down, up = (to("desk"), to("ann")), (to("desk"), to("boss", reason="done"))
    model = ScriptedModel(*down, "a", "b", *up, "c", "d", to("desk"), "e", to("cy"), "f", "g")
    chat = open_chat(firm(model, {"handoffs": ["desk"]}, handoffs=["ann", CY]))
    replies = [chat.send(str(n)) for n in range(7)]
    assert [r.agent for r in replies] == ["ann", "ann", "boss", "boss", "desk", "cy", "cy"]
    assert replies[2].path == ("ann", "desk", "boss")
    assert '"done"' in sent(model, "boss")[1].messages[-1].text
    model.assert_done()


@pytest.mark.parametrize(
    ("inside", "last"),
    [
        ((to("ann"),), "ann"),
        ((to("ann"), to("desk")), "desk"),
        ((to("cy"),), "cy"),
        ((to("ann"), to("bob")), "bob"),
        ((to("ann"), to("desk"), to("cy")), "cy"),
    ],
)
def test_a_delegated_teams_last_holder_answers_the_asker(open_chat, inside, last):
    model = ScriptedModel(ask("desk", "job"), *inside, "found", "a", ask("desk", "2nd"), "b", "c")
    chat = open_chat(firm(model, ann={"handoffs": ["bob"]}, handoffs=["ann", CY]))
    assert (chat.send("hi").path, texts(chat.history())) == (("boss",), ["hi", "a"])
    holder, asker = model.requests[-2:]
    assert (holder.agent, texts(holder.messages).count("job"), results(asker)) == (
        last,
        1,
        ["found"],
    )
    assert chat.send("more").text == "c"
    assert (model.requests[-2].agent, results(model.requests[-2])) == ("desk", [])


def test_a_team_asked_twice_at_once_keeps_the_tasks_apart(open_chat):
    def answer(request):
        if done := results(request):
            return "+".join(done) + (request.task if request.agent == "ann" else "")
        steps = {"boss": [ask("desk", "1"), ask("desk", "2")], "ann": PAY}
        return steps.get(request.agent) or ask("ann", request.task)

    chat = open_chat(firm(FunctionModel(answer)), context=(ran := []))
    chat.send("hi")
    for request in reversed(chat.pending()):
        reply = chat.resume({request.id: Approve()}, role="operator")
    assert (reply.text, ran) == ("paid1+paid2", [5, 5])


@pytest.mark.parametrize(("depth", "shown"), [(1, ["desk"]), (2, ["desk", "ann"])])
def test_depth_says_how_much_of_a_nested_team_shows(open_chat, depth, shown):
    model = ScriptedModel(to("desk"), to("ann"), "hello")
    team = firm(model, {"handoffs": ["desk"]}, {"progress": "A"}, handoffs=["ann"], progress="D")
    chat = open_chat(team)
    for events in (list(chat.stream("hi", depth=depth)), chat.events(depth=depth)):
        assert [e.to for e in events if e.type == "handoff"] == shown
        assert [e.agent for e in events if e.type == "progress"] == shown
        assert {e.agent for e in events if e.type in ("text", "done")} == {shown[-1]}


def test_a_typed_answer_is_forwarded_through_two_levels(open_chat):
    model = ScriptedModel(ask("desk"), ask("ann"), '{"id": 1}')
    reply = open_chat(firm(model, ann={"forward": True, "output": Order}, forward=True)).send("hi")
    assert (reply.agent, reply.output, reply.path) == ("ann", Order(id=1), ("boss",))


@pytest.mark.parametrize("remember", [False, True])
def test_a_remembering_team_keeps_its_members_memory(open_chat, remember):
    task = (ask("desk"), ask("ann"), call("add", a=1, b=2), "a", "d", "b")
    model = ScriptedModel(*task, *task)
    chat = open_chat(firm(model, ann={"remember": True}, remember=remember))
    chat.send("1"), chat.send("2")
    assert results(sent(model, "ann")[-1]) == ["3"] * (1 + remember)


def test_delegates_chooses_who_may_be_asked(open_chat):
    model = ScriptedModel(ask("bob"), "ok")
    open_chat(desk(model, handoffs=["ann"], delegates=["ann"])).send("hi")
    assert [t.name for t in model.requests[0].tools] == ["add", "ask_ann", "transfer_to_ann"]
    assert "ask_ann" in results(model.requests[1])[0]


def test_a_typed_task_is_validated_and_outlasts_a_pause(open_chat):
    @tool
    def look(ctx: ToolContext) -> str:
        return f"{interrupt('?')} {ctx.input!r}"

    model = ScriptedModel(call("ask_ann", id="x"), call("ask_ann", id="7"), call("look"), "a", "b")
    chat = open_chat(desk(model, ann={"input": Order, "tools": [look]}))
    chat.send("hi"), chat.resume({chat.pending()[0].id: "yes"})
    assert "integer" in results(model.requests[1])[0]
    assert results(sent(model, "ann")[-1]) == ["yes Order(id=7)"]


@pytest.mark.parametrize("base", [object, BaseModel, TypedDict])
@pytest.mark.parametrize("moves", [(ask("desk"), ask("ann")), (to("desk"), to("ann"))])
def test_a_shared_key_reaches_a_member_two_levels_down(open_chat, base, moves):
    class Shared(base):
        tenant: str

    model = ScriptedModel(*moves, "a", "b", "c")
    ann = {"Shared": Shared, "instructions": lambda ctx: ctx.shared.tenant}
    top = {"handoffs": ["desk"], "delegates": ["desk"]}
    team = firm(model, top, ann, handoffs=["ann"], delegates=["ann"])
    open_chat(team, shared={"tenant": "acme"}).send("hi")
    assert sent(model, "ann")[0].messages[0].text == "acme"
    with pytest.raises(InvalidInputError, match="tennant"):
        team.chat(shared={"tennant": "acme"})


def test_a_handoff_checks_its_payload_and_condition_and_hides_the_conversation(open_chat):
    rule = Handoff("ann", payload=Order, when=lambda ctx, order: order.id > 0, sees="task")
    model = ScriptedModel(to("ann", id="x"), to("ann", id=0), to("ann", id=7), "a", "b")
    chat = open_chat(desk(model, {"instructions": lambda ctx: repr(ctx.input)}, handoffs=[rule]))
    chat.send("EARLIER"), chat.send("later")
    bad, refused = results(sent(model, "desk")[-1])
    assert ("integer" in bad, "not allowed" in refused) == (True, True)
    system, note, *rest = texts(model.requests[-1].messages)
    assert (system, '{"id":7}' in note, rest) == ("Order(id=7)", True, ["a", "later"])


def test_only_a_tool_makes_a_transfer_that_is_not_offered(open_chat):
    @tool
    def escalate() -> Command:
        return Command(goto="bob")

    ann = {"tools": [escalate], "handoffs": [Handoff("bob", offered=False)]}
    model = ScriptedModel(to("ann"), to("bob"), call("escalate"), "b")
    assert open_chat(desk(model, ann, handoffs=["ann"])).send("hi").agent == "bob"
    assert [t.name for t in model.requests[1].tools] == ["escalate", "transfer_to_desk"]


def test_a_member_that_sees_only_its_task(open_chat):
    model = ScriptedModel(ask("ann", "1"), "a", "b", ask("ann", "2"), "c", "d")
    chat = open_chat(desk(model, {"sees": "task", "remember": True}))
    chat.send("hi"), chat.send("more")
    assert texts(sent(model, "ann")[-1].messages) == ["1", "a", "2"]


@pytest.mark.parametrize(("sees", "before"), [("conversation", ["old"]), ("task", [])])
@pytest.mark.parametrize("how", ["cancel", "fail"])
def test_a_transfers_note_stays_before_a_later_message(reopen, sees, before, how):
    def first_call(request):
        if request.agent == "desk":
            return to("ann")
        if len(model.requests) == 2 and how == "cancel":
            cancelling.start()
            over.wait(5)
        return ModelError("down") if len(model.requests) == 2 else "ok"

    model, over = FunctionModel(first_call), threading.Event()
    chat = desk(model, {"sees": sees}, handoffs=["ann"]).chat("t", reopen())
    cancelling = threading.Thread(target=chat.cancel)
    with pytest.raises(RunCancelledError if how == "cancel" else ModelError):
        chat.send("old")
    over.set()
    if how == "cancel":
        cancelling.join()
    assert chat.send("new").agent == "ann"
    *earlier, note, last = texts(model.requests[-1].messages)
    assert (earlier, "handed over" in note, last) == (before, True, "new")


def test_outputs_leaves_out_a_namesake_that_a_tool_ran(open_chat):
    def told(ctx):
        return repr(ctx.outputs("ann"))

    inside = ScriptedModel("stranger")
    stranger = Agent(name="ann", model=inside, instructions=told).compile()

    @tool
    def consult() -> str:
        return stranger.invoke({"messages": [("user", "hi")]})["messages"][-1].text

    model = ScriptedModel(ask("ann"), "ours", ask("bob"), call("consult"), "b", "ok")
    open_chat(desk(model, bob={"tools": [consult]}, instructions=told)).send("hi")
    assert (model.requests[-1].messages[0].text, inside.requests[0].messages[0].text) == (
        "['ours']",
        "[]",
    )


class Case(TypedDict):
    question: str
    order: Order


@pytest.mark.parametrize("steps", [(), (ask("ann"), "a"), (to("bob"),)])
def test_as_node_writes_only_the_result(run, steps):
    model = ScriptedModel(*steps, '{"id": 3}')
    team = desk(model, bob={"output": Order}, output=Order, handoffs=["bob"])
    builder = StateGraph(Case)
    builder.add_node("find", team.as_node(task=lambda s: s["question"], output_key="order"))
    builder.add_edge(START, "find")
    assert run(builder.compile(), {"question": "q"}) == {"question": "q", "order": Order(id=3)}
    assert texts(model.requests[0].messages) == ["q"]


def test_a_graph_is_a_member_that_can_pause(open_chat):
    def reply(state):
        return {"messages": [("assistant", f"{state['messages'][-1].text} {interrupt('?')}")]}

    builder = StateGraph(MessagesState)
    builder.add_node("reply", reply)
    builder.add_edge(START, "reply")
    member = Agent.from_graph(builder.compile(), name="echo", description="Echoes.")
    model = ScriptedModel(ask("echo", "job"), "ok")
    chat = open_chat(Supervisor(model=model, agents=[member]))
    assert chat.send("hi").status == "paused"
    assert chat.resume("yes").text == "ok"
    assert (results(model.requests[-1]), texts(chat.history())) == (["job yes"], ["hi", "ok"])


def test_a_graph_with_its_own_keys_is_mapped_in_and_out(open_chat):
    builder = StateGraph(Case)
    builder.add_node("find", lambda state: {"order": Order(id=len(state["question"]))})
    builder.add_edge(START, "find")
    member = Agent.from_graph(
        builder.compile(),
        name="find",
        description="Finds.",
        output=Order,
        forward=True,
        to_input=lambda task, ctx: {"question": task},
        from_output=lambda out: out["order"],
    )
    chat = open_chat(Supervisor(model=ScriptedModel(ask("find", "abc")), agents=[member]))
    assert chat.send("hi").output == Order(id=3)


def test_a_graph_that_holds_the_conversation_gets_each_new_message(open_chat):
    builder = StateGraph(Case)
    builder.add_node("keep", lambda state: {})
    builder.add_edge(START, "keep")
    member = Agent.from_graph(
        builder.compile(),
        name="echo",
        description="Echoes.",
        to_input=lambda task, ctx: {"question": task},
        from_output=lambda out: out["question"],
    )
    model = ScriptedModel(to("echo", reason="why"))
    chat = open_chat(Supervisor(model=model, agents=[member], handoffs=["echo"]))
    assert [chat.send(text).text for text in ("1", "2")] == ["why", "2"]


def test_an_image_reaches_a_member_in_a_later_turn(open_chat):
    image, model = Image.from_bytes(b"png", "image/png"), ScriptedModel("a", ask("ann"), "b", "c")
    chat = open_chat(desk(model))
    chat.send([image], message_id="1"), chat.send("what is it?")
    assert sent(model, "ann")[0].messages[0].content == (image,)
    assert chat.send([image], message_id="1").text == "a"


def test_an_imported_historys_calls_are_the_top_agents_alone(open_chat):
    function = {"name": "add", "arguments": json.dumps({"a": 1, "b": 2})}
    history = [
        {"role": "system", "content": "old rules"},
        {"role": "user", "content": "sum"},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "3"},
        {"role": "assistant", "content": "three"},
    ]
    model = ScriptedModel(to("ann"), "a", to("desk"), "b")
    chat = open_chat(desk(model, handoffs=["ann"]))
    with pytest.raises(InvalidInputError, match="ends before"):
        chat.import_history(history[:3])
    chat.import_history(history)
    assert [chat.send(text).agent for text in ("hi", "back")] == ["ann", "desk"]
    assert texts(model.requests[0].messages) == ["sum", "", "3", "three", "hi"]
    assert texts(model.requests[1].messages)[:-1] == ["sum", "three", "hi"]
    assert results(model.requests[-1]).count("3") == 1
    with pytest.raises(InvalidInputError, match="has begun"):
        chat.import_history(history)


def test_events_after_any_event_are_the_rest(open_chat):
    model = ScriptedModel(["One moment.", to("ann")], PAY, "paid")
    chat = open_chat(
        desk(model, {"progress": "A", "tools": [add, pay]}, handoffs=["ann"]), context=[]
    )
    chat.send("hi"), chat.resume(Approve(), role="operator")
    events = chat.events()
    assert [e.type for e in events] == [
        "text",
        "handoff",
        "progress",
        "paused",
        "done",
        "text",
        "done",
    ]
    for index, event in enumerate(events, 1):
        assert chat.events(after=event.seq) == events[index:]


def test_events_with_a_lone_surrogate_are_still_json(open_chat):
    model = ScriptedModel(["a\ud83d", ask("ann")], ModelError("\ud83d"), "é\ud83d")
    chat = open_chat(desk(model))
    for events in (list(chat.stream("hi", detail=True)), chat.events(detail=True)):
        assert [json.loads(e.model_dump_json()) for e in events][-1]["text"] == "é?"


def test_a_team_that_names_a_neighbour_cannot_run_without_it():
    team = desk(ScriptedModel(), handoffs=["cy"])
    for use in (team.chat, team.compile):
        with pytest.raises(GraphDefinitionError, match="hands off to 'cy'"):
            use()


@pytest.mark.parametrize("move", ["ask", "transfer"])
def test_what_a_team_may_not_see_its_members_do_not(open_chat, move):
    if move == "ask":
        steps = [call("ask_team", task="T"), call("ask_worker", task="T"), "1", "2", "3", "4"]
        team, handoffs = Supervisor(name="team", sees="task", agents=[Agent(name="worker")]), ()
    else:
        steps = [call("transfer_to_team"), call("transfer_to_worker"), "1", "2"]
        team = Supervisor(name="team", agents=[Agent(name="worker")], handoffs=["worker"])
        handoffs = (Handoff("team", sees="task"),)
    model = ScriptedModel(*steps)
    chat = open_chat(Supervisor(name="desk", model=model, agents=[team], handoffs=handoffs))
    chat.send("My card is 4242"), chat.send("Later")
    assert {each.agent for each in model.requests if "4242" in repr(each.messages)} == {"desk"}
    assert model.requests[-1].messages[-1].text == "Later"
    assert "worker" not in {message.agent for message in chat.view().messages}


def test_a_compiled_team_that_sees_only_its_task_shows_its_members_no_more():
    model = ScriptedModel(call("ask_worker", task="T"), "1", "2")
    team = Supervisor(name="team", model=model, sees="task", agents=[Agent(name="worker")])
    team.compile().invoke({"messages": ["My card is 4242", "Do this"]})
    assert texts(sent(model, "worker")[0].messages) == ["Do this", "T"]
