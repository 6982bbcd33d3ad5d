import asyncio
import threading

import pytest
from pydantic import BaseModel
from team_kit import desk, texts

from handoffgraph import Agent, AIMessage, Approve, ToolContext, ToolError, interrupt, tool
from handoffgraph.testing import FunctionModel, ScriptedModel, call


def shown(events, *fields):
    return [(e.type, *(getattr(e, field, None) for field in fields)) for e in events]


def test_each_event_type_in_order_with_progress_once(open_chat):
    model = ScriptedModel(
        desk=[call("ask_ann", task="x"), call("transfer_to_bob")],
        ann=[call("pay", cents=5), "Private."],
        bob="All paid.",
    )
    chat = open_chat(desk(model, ann={"progress": "Paying"}, handoffs=["bob"]), context=[])
    progress, paused, done = chat.stream("hi")
    assert (progress.type, progress.agent, progress.text) == ("progress", "ann", "Paying")
    assert (paused.type, paused.id, paused.approver) == ("paused", chat.pending()[0].id, "operator")
    assert (done.type, done.status) == ("done", "paused")
    assert shown(chat.stream({paused.id: Approve()}, role="operator"), "agent", "text") == [
        ("handoff", "desk", None),
        ("text", "bob", "All "),
        ("text", "bob", "paid."),
        ("done", "bob", "All paid."),
    ]
    assert shown(chat.events(done.seq), "text") == [
        ("handoff", None),
        ("text", "All paid."),
        ("done", "All paid."),
    ]


def test_a_retry_resets_the_text_so_far(open_chat):
    class Flaky:
        async def complete(self, request, listener):
            listener.reasoning("hmm")
            listener.text("Wro")
            listener.retry(OSError("cut"))
            listener.text("Right")
            return AIMessage("Right")

    assert shown(open_chat(Agent(model=Flaky())).stream("hi"), "text") == [
        ("text", "Wro"),
        ("text_reset", None),
        ("text", "Right"),
        ("done", "Right"),
    ]


def test_parallel_tasks_report_progress_while_they_work():
    heard = threading.Event()

    @tool
    def work(ctx: ToolContext) -> bool:
        ctx.progress("Halfway")
        return heard.wait(5)

    member = FunctionModel(lambda r: r.messages[-1].text if len(r.messages) > 2 else call("work"))
    model = ScriptedModel([call("ask_ann", task="x"), call("ask_ann", task="y")], "ok")
    tasks = []
    for event in desk(model, ann={"model": member, "tools": [work]}).chat().stream("hi"):
        tasks += [event.task_id] if event.type == "progress" else []
        if len(tasks) == 2:
            heard.set()
    assert len(tasks) == len(set(tasks)) == 2
    assert texts(model.requests[-1].messages)[-2:] == ["true", "true"]


def test_progress_above_a_question_is_not_told_again_on_resume(open_chat):
    @tool
    def work(ctx: ToolContext) -> str:
        ctx.progress("Looking")
        answer = interrupt("Which?")
        ctx.progress("Booking")
        return answer

    chat = open_chat(Agent(model=ScriptedModel(call("work"), "ok"), tools=[work]))
    events = [*chat.stream("hi"), *chat.stream({chat.pending()[0].id: "This."})]
    assert [e.text for e in events if e.type == "progress"] == ["Looking", "Booking"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_turn_outlives_its_listener(saver, is_async):
    left = threading.Event()
    member = FunctionModel(lambda request: str(left.wait(5)))
    model = ScriptedModel(desk=[call("ask_ann", task="x"), "Second."])
    team = desk(model, ann={"model": member, "progress": "Busy", "forward": True})
    chat = team.chat("t", saver)

    async def leave():
        await anext(events := chat.astream("one"))
        await events.aclose()
        left.set()
        await chat.asend("two")

    if is_async:
        asyncio.run(leave())
    else:
        next(events := chat.stream("one"))
        events.close()
        left.set()
        chat.send("two")
    assert texts(chat.history()) == ["one", "True", "two", "Second."]


class Secretive(Agent):
    name = "ann"

    class Scratch(BaseModel):
        kept: str = ""

    @tool(approval=True)
    def look(self, ctx: ToolContext, query: str) -> str:
        ctx.scratch.kept = "MARK-scratch"
        return "MARK-result"

    @tool
    def crash(self) -> str:
        raise ValueError("MARK-exception")

    @tool
    def refuse(self) -> str:
        raise ToolError("MARK-refusal")


@pytest.mark.parametrize("ending", ["answers", "fails", "passes-on", "holds"])
@pytest.mark.parametrize("detail", [False, True])
def test_what_a_member_does_shows_only_in_detail(open_chat, ending, detail):
    calls = [call("look", query="MARK-argument"), call("crash"), call("refuse")]
    marks = ["argument", "result", "scratch", "exception", "refusal"]
    first = call("transfer_to_ann")
    if ending != "holds":  # the holder's tokens are for the user
        first, calls, marks = call("ask_ann", task="x"), ["MARK-token", *calls], [*marks, "token"]
    last = {"answers": "A", "fails": OSError("MARK-failure")}.get(ending, call("transfer_to_bob"))
    model = ScriptedModel(
        desk=[first, call("transfer_to_bob")], ann=[calls, last], bob=["B", "B", "B"]
    )
    team = desk(model, handoffs=["ann", "bob"], delegates=["ann"])
    team.agents = [Secretive(handoffs=["bob"]), Agent(name="bob")]
    chat = open_chat(team)
    events = list(chat.stream("hi", detail=detail))
    events += chat.stream(Approve(), role="operator", detail=detail)
    assert chat.send("more").agent == "bob"
    others = [request for request in model.requests if request.agent != "ann"]
    public = [event for event in events if not (detail and event.type == "detail")]
    assert "MARK" not in repr([public, others, chat.history(), chat.events()])
    if detail:
        private = "".join(e.model_dump_json() for e in events if e.type == "detail" and e.path)
        marks += ["failure"] if ending == "fails" else []
        assert [mark for mark in marks if f"MARK-{mark}" not in private] == []


def test_a_team_inside_a_tool_shows_nothing(open_chat):
    script = ScriptedModel(["MARK", call("transfer_to_ann")], "MARK")
    inner = desk(script, ann={"progress": "MARK"}, handoffs=["ann"]).compile()

    @tool
    def consult() -> str:
        return inner.invoke({"messages": [("user", "hi")]})["messages"][-1].text

    model = ScriptedModel(call("consult"), "ok")
    chat = open_chat(Agent(name="ann", model=model, tools=[consult]))
    for events in (list(chat.stream("hi")), chat.events()):
        assert shown(events, "text") == [("text", "ok"), ("done", "ok")]
    assert model.requests[-1].messages[-1].text == "MARK"
