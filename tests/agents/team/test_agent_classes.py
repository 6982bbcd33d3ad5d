import operator
from typing import Annotated

import pytest
from pydantic import BaseModel
from team_kit import add, desk, results, sent, texts

from handoffgraph import (
    START,
    Agent,
    GraphDefinitionError,
    MessagesState,
    ModelConfigError,
    OpenAIModel,
    OutputError,
    StateGraph,
    Supervisor,
    ToolCall,
    ToolContext,
    tool,
)
from handoffgraph.testing import ScriptedModel, call, say


class Verdict(BaseModel):
    ok: bool


class HTTPNoteTaker(Agent):
    """Takes notes."""

    class Scratch(BaseModel):
        notes: list[str] = []

    @tool
    def note(self, ctx: ToolContext, text: str) -> str:
        """Keep a note."""
        ctx.scratch.notes.append(text)
        return "+".join(ctx.scratch.notes)


def test_name_and_description_come_from_the_class_and_can_be_overridden():
    other = HTTPNoteTaker(name="clerk", description="Files.")
    assert (other.name, other.description) == ("clerk", "Files.")
    assert (HTTPNoteTaker().name, HTTPNoteTaker().description) == (
        "http_note_taker",
        "Takes notes.",
    )


async def _async_instructions(self, ctx):
    return f"Serve {ctx.context}."


@pytest.mark.parametrize(
    "function",
    [
        lambda ctx: f"Serve {ctx.context}.",
        lambda self, ctx: f"Serve {ctx.context}.",
        staticmethod(lambda ctx: f"Serve {ctx.context}."),
        _async_instructions,
    ],
)
def test_instructions_may_be_a_function_of_ctx(function):
    class Clerk(Agent):
        instructions = function

    model = ScriptedModel("hello")
    Clerk(model=model).chat(context="Ada").send("hi")
    assert [(m.role, m.text) for m in model.requests[0].messages] == [
        ("system", "Serve Ada."),
        ("user", "hi"),
    ]


def test_members_inherit_a_model_unless_they_have_one(open_chat):
    ours = ScriptedModel(
        desk=[[call("ask_ann", task="a"), call("ask_bob", task="b")], "ok"], ann="1"
    )
    own = ScriptedModel("2")
    open_chat(desk(lambda ctx: ctx.context, bob={"model": own}), context=ours).send("hi")
    assert results(ours.requests[-1]) == ["1", "2"]


def test_scratch_lasts_across_turns_and_belongs_to_one_thread(open_chat):
    model = ScriptedModel(*[step for x in "abc" for step in (call("note", text=x), "ok")])
    agent = HTTPNoteTaker(model=model)
    chat = open_chat(agent)
    chat.send("one"), chat.send("two"), agent.chat().send("three")
    assert results(model.requests[3]) == ["a", "a+b"]
    assert results(model.requests[5]) == ["c"]


@pytest.mark.parametrize(("remember", "seen"), [(False, ["b"]), (True, ["a", "a+b"])])
def test_a_delegated_task_starts_fresh_unless_it_remembers(open_chat, remember, seen):
    model = ScriptedModel(
        boss=[call("ask_clerk", task="x"), "ok"] * 2,
        clerk=[call("note", text="a"), "1", call("note", text="b"), "2"],
    )
    clerk = HTTPNoteTaker(name="clerk", remember=remember)
    chat = open_chat(Supervisor(name="boss", model=model, agents=[clerk]))
    chat.send("one"), chat.send("two")
    assert results(sent(model, "clerk")[-1]) == seen


def test_an_invalid_typed_answer_goes_back_to_the_model_and_is_never_shown(open_chat):
    model = ScriptedModel('{"ok": "maybe"}', say(Verdict(ok=True)))
    chat = open_chat(Agent(model=model, output=Verdict))
    assert chat.send("well?").output == Verdict(ok=True)
    assert "ok" in model.requests[1].messages[-1].text
    assert "maybe" not in repr([chat.history(), chat.events()])


@pytest.mark.parametrize("answer", ["", "not json"])
def test_unusable_answers_are_retried_a_bounded_number_of_times(open_chat, answer):
    model = ScriptedModel(*[answer] * 3)
    with pytest.raises(OutputError, match="3 tries"):
        open_chat(Agent(model=model, output=Verdict)).send("well?")
    model.assert_done()


def test_code_reads_a_members_typed_results(open_chat):
    model = ScriptedModel(call("ask_ann", task="x"), say(Verdict(ok=True)), "fine")
    team = desk(model, ann={"output": Verdict}, instructions=lambda ctx: repr(ctx.outputs("ann")))
    open_chat(team).send("hi")
    assert [r.messages[0].text for r in sent(model, "desk")] == ["[]", "[Verdict(ok=True)]"]


def test_a_compiled_agent_runs_alone(run, saver):
    model = ScriptedModel(call("note", text="a"), "one", call("note", text="b"), "two")
    graph, config = HTTPNoteTaker(model=model).compile(saver), {"configurable": {"thread_id": "t"}}
    run(graph, {"messages": [("user", "hi")]}, config)
    state = run(graph, {"messages": [("user", "more")]}, config)
    assert list(state) == ["messages"]
    assert texts(state["messages"]) == ["hi", "one", "more", "two"]
    assert results(model.requests[-1]) == ["a", "a+b"]


def test_a_compiled_agent_gives_its_typed_output(run):
    graph = Agent(model=ScriptedModel(say(Verdict(ok=False))), output=Verdict).compile()
    assert run(graph, {"messages": [("user", "hi")]})["output"] == Verdict(ok=False)


@pytest.mark.parametrize("first", [call("add", a=1, b=2), call("transfer_to_ann")])
def test_a_compiled_team_is_a_node_that_adds_only_its_answer(run, first):
    class State(MessagesState):
        log: Annotated[list[str], operator.add]

    builder = StateGraph(State)
    builder.add_node("team", desk(ScriptedModel(first, "three"), handoffs=["ann"]).compile())
    builder.add_node("after", lambda state: {"log": [state["messages"][-1].text]})
    builder.add_edge(START, "team").add_edge("team", "after")
    state = run(builder.compile(), {"messages": [("user", "hi")], "log": ["in"]})
    assert (texts(state["messages"]), state["log"]) == (["hi", "three"], ["in", "three"])


def test_a_compiled_agent_hands_off_to_a_node_of_its_parent(run):
    agent = Agent(model=ScriptedModel(["Wait.", call("transfer_to_human")]), handoffs=["human"])
    builder = StateGraph(MessagesState)
    builder.add_node("bot", agent.compile(), destinations=["human"])
    builder.add_node("human", lambda state: {"messages": [("assistant", "Here.")]})
    state = run(builder.add_edge(START, "bot").compile(), {"messages": [("user", "hi")]})
    assert texts(state["messages"]) == ["hi", "Wait.", "Here."]


@pytest.mark.parametrize("name", ["model", "tools", "messages", "output"])
def test_an_agent_may_be_named_like_a_node_or_a_key(name):
    model = ScriptedModel(call(f"ask_{name}", task="x"), "1", "done")
    assert Supervisor(model=model, agents=[Agent(name=name)]).chat().send("hi").text == "done"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: desk(m, handoffs=["carl"]), r"'carl'.*'ann', 'bob'"),
        (lambda m: desk(m, ann={"handoffs": ["carl"]}), r"'ann' hands off to 'carl'"),
        (lambda m: desk(m, delegates=["carl"]), "'carl'"),
        (lambda m: Agent(model=m, handoffs=["carl"]).chat(), "'carl'"),
        (lambda m: desk(m, handoffs="ann"), "comma"),
        (lambda m: desk(m, handoffs=[42]), "42"),
        (lambda m: Supervisor(agents=[HTTPNoteTaker] * 2), "Two agents.*http_note_taker"),
        (lambda m: Supervisor(agents=["ann"]), "no Agent"),
        (lambda m: Agent(tools=[add, add]), "'add'"),
        (lambda m: desk(m, ann={"tools": [tool(name="transfer_to_desk")(lambda: 1)]}), "two tools"),
        (lambda m: Agent(tools=[tool(name="a b")(lambda: 1)]), "'a b'"),
        (lambda m: Agent(name="front desk"), "'front desk'"),
        (lambda m: Agent(instruction="x"), "no setting 'instruction'"),
        (lambda m: Agent(model="gpt"), "OpenAIModel"),
        (lambda m: Agent(model=ScriptedModel), "ScriptedModel"),
        (lambda m: Agent(output=dict), "pydantic"),
        (lambda m: Agent(Scratch=Verdict), "default"),
        (lambda m: Agent(instructions=lambda: "x"), "ctx"),
        (lambda m: Agent(progress=True), "progress"),
        (lambda m: Agent.from_graph(object(), name="a", description="A."), r"'a'.*compile\(\)"),
        (lambda m: Agent(retries=None), "retries"),
        (lambda m: desk(None).chat(), "no model"),
    ],
)
def test_a_mistake_fails_when_the_team_is_built(build, message):
    with pytest.raises(GraphDefinitionError, match=message):
        build(ScriptedModel())


def test_a_members_missing_key_says_what_to_set(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    model = ScriptedModel(call("ask_ann", task="x"))
    with pytest.raises(ModelConfigError, match="OPENAI_API_KEY"):
        desk(model, ann={"model": OpenAIModel("any")}).chat().send("hi")


@pytest.mark.parametrize(
    ("bad", "hint"),
    [
        (ToolCall("c", "add", '{"a": 1,'), "JSON"),
        (ToolCall("c", "ask_ann", "{"), "JSON"),
        (ToolCall("c", "transfer_to_bob", "[1"), "JSON"),
        (call("add", a="one", b=2), "integer"),
        (call("ask_ann", job="x"), "task"),
        (call("subtract"), "ask_ann"),
        (call("no such.tool"), "ask_ann"),
        (call("transfer_to_carl"), "transfer_to_bob"),
        (call("transfer_to_ann"), "transfer_to_bob"),
    ],
)
def test_a_bad_call_goes_back_to_the_model(open_chat, bad, hint):
    model, ran = ScriptedModel(desk=[bad, call("transfer_to_bob")], bob="hello"), []
    assert open_chat(desk(model, handoffs=["bob"]), context=ran).send("hi").agent == "bob"
    assert hint in results(model.requests[1])[0]
    assert not ran


def test_a_members_model_function_must_return_a_model():
    team = desk(
        ScriptedModel(call("ask_ann", task="x"), "Hidden."), ann={"model": lambda ctx: "gpt"}
    )
    with pytest.raises(ModelConfigError, match="'ann' returned a str"):
        team.chat().send("hi")
