import copy
import gc
import operator
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from pydantic import BaseModel
from team_kit import add, desk, results, sent, texts

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    GraphDefinitionError,
    Handoff,
    InMemorySaver,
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
from handoffgraph.testing import FunctionModel, ScriptedModel, call, say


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
        (lambda m: desk(m, handoffs=["carl"]).chat(), r"'carl'.*'ann', 'bob'"),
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


def refusal(**settings):
    with pytest.raises(GraphDefinitionError) as raised:
        Supervisor(name="desk", **settings)
    return str(raised.value)


@pytest.mark.parametrize("setting", ["tools", "handoffs", "agents", "delegates"])
@pytest.mark.parametrize(
    ("make", "given", "fix"),
    [
        (lambda: lambda ctx: [add], "a function", "fixed when the team is built"),
        (lambda: {"add": add}, "a dict", "tuple(mapping.values())"),
        (lambda: {"ann", "bob"}, "a set", "no order"),
        (lambda: (each for each in [add]), "a generator", "only once"),
        (lambda: map(str, [1]), "an iterator", "only once"),
        (lambda: {"add": add}.values(), "a dict_values", "= tuple(...)"),
        (lambda: True, "True", "For none, give ()"),
        (lambda: ..., "Ellipsis", "For none, give ()"),
        (lambda: "none", "the string 'none'", "For none, give ()"),
        (lambda: StateGraph(MessagesState), "a graph", "Agent.from_graph()"),
        (lambda: Verdict, "the class Verdict", "List each item"),
        (lambda: Verdict(ok=True), "an object of the class Verdict", "List each item"),
    ],
)
def test_a_setting_that_is_no_tuple_is_named_with_its_own_fix(setting, make, given, fix):
    message = refusal(**{setting: make()})
    assert message.startswith(f"Agent 'desk' has {given} for {setting}, which takes a tuple")
    assert fix in message
    assert "comma" not in message


def look_up(order: str) -> str:
    return order


@pytest.mark.parametrize(
    ("setting", "value", "given", "fix"),
    [
        ("tools", add, "the tool 'add'", "comma: tools = (item,)"),
        ("tools", look_up, "the function 'look_up'", "comma: tools = (look_up,)"),
        ("tools", "add", "the string 'add'", "not their names"),
        ("tools", Agent(name="ann"), "the agent 'ann'", "agents of a Supervisor"),
        ("tools", Handoff("ann"), "a Handoff", "goes in handoffs"),
        ("tools", lambda ctx: [], "a function", "before_model"),
        ("handoffs", "ann", "the string 'ann'", "comma: handoffs = ('ann',)"),
        ("handoffs", Handoff("ann"), "a Handoff", "comma: handoffs = (item,)"),
        ("handoffs", add, "the tool 'add'", "goes in tools"),
        ("handoffs", look_up, "a function", "Handoff(to, when=fn)"),
        ("agents", HTTPNoteTaker, "the agent 'http_note_taker'", "comma: agents = (item,)"),
        ("agents", "ann", "the string 'ann'", "not their names"),
        ("delegates", "ann", "the string 'ann'", "comma: delegates = ('ann',)"),
    ],
)
def test_one_bare_item_gets_the_fix_that_fits_its_setting(setting, value, given, fix):
    message = refusal(**{setting: value})
    assert f"has {given} for {setting}" in message
    assert fix in message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tools": [add, None]}, "None among its tools"),
        ({"handoffs": [None]}, "None among its handoffs"),
        ({"agents": [None]}, "None among its agents"),
        ({"delegates": [None]}, "None among its delegates"),
        ({"tools": [[add]]}, "a list inside its tools. Unpack it"),
        ({"tools": [HTTPNoteTaker]}, "An agent is no tool"),
        ({"agents": [add]}, "the tool 'add' among its agents. A tool goes in tools"),
        ({"agents": [Handoff("ann")]}, "A Handoff goes in handoffs"),
    ],
)
def test_an_item_that_does_not_belong_in_its_list_is_named(settings, message):
    assert message in refusal(**settings)


def test_a_method_named_tools_is_not_taken_for_one_tool():
    class Choosy(Agent):
        def tools(self, ctx):
            return [add]

    with pytest.raises(GraphDefinitionError, match=r"has a function for tools.*before_model"):
        Choosy()


def test_tools_that_were_not_awaited_say_so():
    async def fetch():
        return [add]

    pending = fetch()
    assert "Await it first" in refusal(tools=pending)
    pending.close()


@pytest.mark.parametrize("setting", ["tools", "handoffs", "agents", "delegates"])
def test_none_is_an_empty_setting(setting):
    model = ScriptedModel("Hello.")
    Supervisor(model=model, **{setting: None}).chat().send("hi")
    assert not model.requests[0].tools


class Parrot:
    """A model that can be pickled, and is safe under threads."""

    async def complete(self, request, listener):
        return AIMessage(request.messages[-1].text.upper())


def test_an_agent_keeps_a_named_chat_that_has_no_checkpointer():
    agent = Agent(model=Parrot())
    agent.chat("17").send("one")
    gc.collect()
    agent.chat(17).send("two")
    assert texts(agent.chat("17").history()) == ["one", "ONE", "two", "TWO"]
    assert agent.chat("18").history() == []
    assert agent.chat("17", InMemorySaver()).history() == []
    assert Agent(model=Parrot()).chat("17").history() == []


def test_its_chats_outlast_a_change_of_a_setting():
    agent = Agent(model=Parrot())
    agent.chat("17").send("one")
    unnamed = agent.chat()
    unnamed.send("two")
    agent.model = ScriptedModel("Changed.")
    agent.chat("17").send("three")
    assert texts(agent.chat("17").history()) == ["one", "ONE", "three", "Changed."]
    assert texts(agent.chat(unnamed.thread_id).history()) == ["two", "TWO"]


def test_threads_that_open_its_first_chats_at_once_share_one_store():
    agent = Agent(model=Parrot())
    together = threading.Barrier(8)

    def send(number):
        together.wait()
        agent.chat("17").send(f"message {number}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(8)))
    assert len(agent.chat("17").history()) == 16


def test_a_chat_with_no_id_is_found_while_it_lives_and_then_freed():
    agent = Agent(model=Parrot())
    chat = agent.chat()
    chat.send("one")
    thread_id = chat.thread_id
    gc.collect()
    agent.chat(thread_id).send("two")
    assert texts(chat.history()) == ["one", "ONE", "two", "TWO"]

    saver = weakref.ref(chat.checkpointer)
    del chat
    gc.collect()
    assert saver() is None
    assert agent.chat(thread_id).history() == []


def test_its_chats_are_freed_with_the_agent():
    agent = Agent(model=Parrot())
    agent.chat("17").send("one")
    saver = weakref.ref(agent.chat("17").checkpointer)
    del agent
    gc.collect()
    assert saver() is None


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_an_agent_has_chats_of_its_own(duplicate):
    agent = Agent(model=Parrot())
    agent.chat("17").send("one")
    other = duplicate(agent)
    other.chat("17").send("two")
    assert texts(other.chat("17").history()) == ["two", "TWO"]
    assert texts(agent.chat("17").history()) == ["one", "ONE"]


def test_a_pickle_of_an_agent_holds_none_of_its_chats():
    agent = Agent(model=Parrot())
    agent.chat("17").send("a secret")
    pickled = pickle.dumps(agent)
    assert b"a secret" not in pickled
    assert pickle.loads(pickled).chat("17").send("two").text == "TWO"
    assert len(agent.chat("17").history()) == 2


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_an_agent_that_has_chatted_runs_its_own_methods(duplicate):
    class Teller(Agent):
        def instructions(self, ctx):
            return str(id(self))

    agent = Teller(model=FunctionModel(lambda request: request.messages[0].text))
    agent.chat()
    other = duplicate(agent)
    assert other.chat().send("Who?").text == str(id(other))


def test_an_attribute_named_graph_is_the_agents_own():
    class Librarian(Agent):
        graph = {"cats": ["mammals"]}

    assert Librarian(model=Parrot()).chat().send("one").text == "ONE"


def test_a_copy_of_an_agent_keeps_what_its_own_class_saves():
    class DropsLock:
        def __getstate__(self):
            return {key: value for key, value in vars(self).items() if key != "lock"}

    class Slotted(Agent):
        __slots__ = ("account",)

    class Locked(Agent, DropsLock):
        lock = None

    slotted, locked = (
        Slotted(model=Parrot(), account=7),
        Locked(model=Parrot(), lock=threading.Lock()),
    )
    for agent in (slotted, locked):
        agent.chat("17").send("one")
    assert copy.copy(slotted).account == 7
    assert copy.deepcopy(locked).chat("17").history() == []
