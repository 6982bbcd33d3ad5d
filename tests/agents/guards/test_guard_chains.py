"""`guards`: their order, who inherits them, and the mistakes that are refused."""

from dataclasses import replace

import pytest

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    EndTurn,
    GraphDefinitionError,
    HumanMessage,
    MessagesState,
    StateGraph,
    Supervisor,
    ToolError,
    tool,
)
from handoffgraph.testing import ScriptedModel, call


@tool(read_only=True)
def echo(text: str) -> str:
    """Say it back."""
    return f"{text}|"


class Marks:
    """Adds its mark to all that it sees."""

    def __init__(self, mark):
        self.mark = mark

    def before_turn(self, ctx, message):
        return message.text + self.mark

    async def before_model(self, ctx, request):
        return replace(request, task=(request.task or "") + self.mark)

    def after_model(self, ctx, message):
        return message.text + self.mark if message.text else None

    async def before_tool(self, ctx, name, args):
        if name == "echo":
            return {"text": args["text"] + self.mark}

    def after_tool(self, ctx, name, args, result):
        return result + self.mark


class Marked(Marks, Agent):
    mark = "!"
    __init__ = Agent.__init__


def test_guards_run_from_the_top_down_then_the_agents_own_and_each_once(open_chat):
    a, b, c = Marks("a"), Marks("b"), Marks("c")
    model = ScriptedModel(
        top=call("transfer_to_middle", reason="r"),
        middle=call("transfer_to_marked", reason="r"),
        marked=["hi ", call("echo", text="x"), "bye "],
    )
    marked = Marked(tools=(echo,), guards=(c, a))
    middle = Supervisor(name="middle", agents=(marked,), handoffs=(marked,), guards=(b,))
    top = Supervisor(name="top", model=model, agents=(middle,), handoffs=(middle,), guards=(a,))
    chat = open_chat(top)
    chat.send("1")
    chat.send("2")

    assert [each.text for each in chat.history()] == ["1a", "hi abc!", "2abc!", "bye abc!"]
    assert [request.task for request in model.requests] == ["a", "rab", *["rabc!"] * 3]
    assert model.requests[-1].messages[-1].text == "xabc!|abc!"


def test_a_supervisors_own_method_is_not_inherited():
    class Top(Supervisor):
        def before_tool(self, ctx, name, args):
            if name == "echo":
                raise ToolError("no")

    model = ScriptedModel(call("ask_clerk", task="t"), call("echo", text="x"), "done", "ok")
    Top(model=model, agents=(Agent(name="clerk", tools=(echo,)),)).chat().send("hi")
    assert model.requests[2].messages[-1].text == "x|"


def test_a_change_in_place_reaches_the_next_guard_and_a_refusal_stops_the_chain():
    seen = []

    class InPlace:
        def before_tool(self, ctx, name, args):
            args["text"] = args["text"].upper()

    class Refuses:
        def before_tool(self, ctx, name, args):
            if args["text"] == "BAD":
                raise ToolError("no")

    class Last:
        def before_tool(self, ctx, name, args):
            seen.append(args["text"])

    model = ScriptedModel([call("echo", text="bad"), call("echo", text="good")], "ok")
    Agent(model=model, tools=(echo,), guards=(InPlace(), Refuses(), Last())).chat().send("hi")
    assert [each.text for each in model.requests[-1].messages[-2:]] == ["no", "GOOD|"]
    assert seen == ["GOOD"]


def guard_with(**methods):
    return type("Check", (), methods)()


@pytest.mark.parametrize(
    ("guards", "words"),
    [
        ((Marks,), r"the class Marks among its guards. Make one: Marks\(...\)"),
        (Marks("a"), r"One item takes a comma"),
        ((None,), "None among its guards"),
        ((object(),), "has no guardrail"),
        ((lambda ctx, message: None,), "Make it a method of a class"),
        ((Agent(),), "the agent 'agent' among its guards"),
        ((guard_with(befor_turn=lambda self, ctx, message: None),), "named 'before_turn'"),
        ((guard_with(after_tool_call=lambda *args: None),), "named 'after_tool'"),
        ((guard_with(before_turn=Marks.before_turn, after_turn=len),), "'after_turn' nothing"),
        ((guard_with(before_turn=lambda self, message: None),), r"to take \(ctx, message\)"),
        ((guard_with(before_tool=True),), r"before_tool to take \(ctx, name, args\)"),
    ],
)
def test_a_mistake_in_guards_is_refused_when_the_agent_is_made(guards, words):
    with pytest.raises(GraphDefinitionError, match=words):
        Agent(guards=guards)


def test_a_misspelt_before_turn_of_an_agent_is_refused():
    class Desk(Agent):
        def before_trun(self, ctx, message): ...

    with pytest.raises(GraphDefinitionError, match="named 'before_turn'"):
        Desk()


def parrot(**options):
    def node(state):
        return {"messages": [AIMessage(f"heard {state['messages'][-1].text}")]}

    graph = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()
    return Agent.from_graph(graph, name="parrot", description="Repeats.", **options)


class Hush:
    def before_model(self, ctx, request):
        hushed = [replace(m, content=m.text.replace("secret", "***")) for m in request.messages]
        return replace(request, messages=hushed)

    def after_model(self, ctx, message):
        if "stop" in message.text:
            raise EndTurn("Stopped.")
        return message.text.replace("heard", "HEARD")


def as_messages(task, ctx):
    return {"messages": [HumanMessage(task)]}


@pytest.mark.parametrize("options", [{}, {"to_input": as_messages}])
@pytest.mark.parametrize(("task", "answer"), [("a secret", "HEARD a ***"), ("stop", "Stopped.")])
def test_guards_see_the_input_and_the_answer_of_a_graph_member(options, task, answer):
    model = ScriptedModel(call("ask_parrot", task=task), "ok")
    chat = Supervisor(model=model, agents=(parrot(**options),), guards=(Hush(),)).chat()
    chat.send("hi")
    events = chat.checkpointer.audit(chat.thread_id, content=True)
    assert next(each.content["text"] for each in events if each.kind == "result") == answer


def test_a_guard_of_tools_over_a_graph_member_must_be_waived():
    with pytest.raises(GraphDefinitionError, match=r"'parrot' is a graph.*unguarded_tools=True"):
        Supervisor(agents=(parrot(),), guards=(Marks("a"),))

    model = ScriptedModel(call("ask_parrot", task="x"), "ok")
    team = Supervisor(model=model, agents=(parrot(unguarded_tools=True),), guards=(Marks("a"),))
    team.chat().send("hi")
    assert model.requests[-1].messages[-1].text == "heard xaa"


def test_peers_inherit_from_the_agent_that_the_chat_is_opened_on(open_chat):
    model = ScriptedModel(call("transfer_to_second", reason="r"), "hi ", "bye ")
    second = Agent(name="second", model=model, guards=(Marks("b"),))
    chat = open_chat(Agent(name="first", model=model, handoffs=(second,), guards=(Marks("a"),)))
    chat.send("1")
    chat.send("2")
    assert [each.text for each in chat.history()] == ["1a", "hi ab", "2ab", "bye ab"]
