"""`saver.request` gives what a model was sent, from a few bytes for each call."""

import random
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from handoffgraph import (
    REMOVE_ALL_MESSAGES,
    Agent,
    AIMessage,
    Command,
    ContextLengthError,
    HumanMessage,
    Image,
    InMemorySaver,
    InvalidInputError,
    LimitError,
    Limits,
    ModelError,
    RemoveMessage,
    SqliteSaver,
    Supervisor,
    SystemMessage,
    ToolCall,
    ToolSpec,
    tool,
)
from handoffgraph.testing import FunctionModel, ScriptedModel, call


@tool
def read(size: int) -> str:
    """Read a page of the handbook."""
    return "x" * size


@tool
def forget() -> Command:
    """Forget the conversation."""
    return Command(update={"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), "Begin anew."]})


class Verdict(BaseModel):
    fine: bool


class Recording:
    """Makes random moves, fails now and then, and keeps a copy of each request."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.requests = []

    async def complete(self, request, listener):
        self.requests.append(deepcopy(request))
        request.messages.clear()  # what a model does to its request is not what it was sent
        roll = self.random.random()
        if roll < 0.06:
            raise ModelError("Down.")
        if roll < 0.14:
            raise ContextLengthError("Too long.")
        if roll < 0.18:
            return AIMessage("")
        if roll < 0.6 and request.tools:
            count = self.random.choice([1, 1, 2])
            calls = [self._call(request, number) for number in range(count)]
            return AIMessage(self.random.choice(["", "One moment."]), tool_calls=calls)
        return AIMessage('{"fine": true}' if request.output else f"Answer {len(self.requests)}.")

    def _call(self, request, number):
        name = self.random.choice(request.tools).name
        size = self.random.choice([3, 300, 6000])
        arguments = f'{{"size": {size}, "task": "Task {size}", "reason": "Why not"}}'
        if name == "read":
            arguments = f'{{"size": {size}}}'
        return ToolCall(f"c{number}", name, "{}" if name == "forget" else arguments)


def redact(request):
    messages = [replace(each, content=each.text.replace("1", "#")) for each in request.messages]
    return replace(request, messages=messages)


def in_place(request):
    request.messages.insert(1, HumanMessage("Be brief."))
    del request.messages[2:4]


GUARDRAILS = [
    None,
    lambda request: request,
    redact,
    in_place,
    lambda request: replace(request, messages=request.messages[::-1]),
    lambda request: replace(request, messages=[SystemMessage("Other."), *request.messages[-3:]]),
    lambda request: replace(request, tools=(*request.tools[1:], ToolSpec("new", "New.", {}))),
    lambda request: replace(request, agent="nobody", task="Another.", purpose="why", output=None),
]

agents = st.fixed_dictionaries(
    {
        "guardrail": st.sampled_from(GUARDRAILS),
        "context_tokens": st.sampled_from([None, 500, 1500]),
        "summarize": st.booleans(),
        "instructions": st.sampled_from(["", "Help.", lambda ctx: f"You are {ctx.agent}."]),
        "tools": st.sampled_from([(read,), (read, forget)]),
    }
)
members = st.fixed_dictionaries(
    {
        "remember": st.booleans(),
        "sees": st.sampled_from(["conversation", "task"]),
        "output": st.sampled_from([None, Verdict]),
    }
)


def make(base, name, chosen, **more):
    chosen = dict(chosen)
    change = chosen.pop("guardrail")
    methods = {"before_model": lambda self, ctx, request: change(request)} if change else {}
    return type(name, (base,), methods)(name=name, **chosen, **more)


def requests_in(saver, thread="t"):
    calls = [event for event in saver.audit(thread) if event.kind == "model_call"]
    return [saver.request(thread, event.seq) for event in calls]


@settings(max_examples=25, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.integers(0, 999), agents, agents, members, st.booleans())
def test_each_stored_request_is_what_the_model_was_sent(seed, top, member, place, as_graph):
    model = Recording(seed)
    ann = make(Agent, "ann", member, **place)
    teamwork = {"handoffs": ["ann"], "delegates": ["ann"], "limits": Limits(model_calls=12)}
    team = make(Supervisor, "desk", top, model=model, agents=[ann], **teamwork)
    saver = InMemorySaver()
    graph = team.compile(saver)
    for number in range(8):
        content = f"Message {number}. " * model.random.choice([1, 1, 30, 600])
        if number == 1:
            content = [content, Image("https://example.com/a.png")]
        try:
            if as_graph:
                config = {"configurable": {"thread_id": "t"}}
                graph.invoke({"messages": [HumanMessage(content)]}, config)
            else:
                team.chat("t", saver).send(content)
        except (ModelError, LimitError):
            continue

    # Tasks that run side by side end in any order.
    assert sorted(map(repr, requests_in(saver))) == sorted(map(repr, model.requests))


def test_another_process_reads_it_with_none_of_the_code(tmp_path):
    model = ScriptedModel(call("read", size=3), '{"fine": true}')
    with SqliteSaver(tmp_path / "t.db") as saver:
        Agent(model=model, tools=[read], output=Verdict).chat("t", saver).send("hi")
        seq = [event.seq for event in saver.audit("t") if event.kind == "model_call"][-1]
    code = (
        "import sys, handoffgraph\n"
        "with handoffgraph.SqliteSaver(sys.argv[1]) as saver:\n"
        "    print(saver.request('t', int(sys.argv[2])))"
    )
    command = [sys.executable, "-c", code, tmp_path / "t.db", str(seq)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed == f"{model.requests[-1]}\n"


def stored(saver):
    entries, _ = saver.store.read("t", 0)
    return entries


def test_instructions_and_specs_are_stored_once_by_all_processes(tmp_path):
    def answer(request):
        return call("ask_ann", task="Go.") if request.messages[-1].text == "hi" else "ok"

    model = FunctionModel(answer)
    for _ in range(6):
        ann = Agent(name="ann", instructions="Mind the handbook.", tools=[read])
        team = Supervisor(
            model=model, agents=[ann], instructions="Mind the handbook.", tools=[read]
        )
        with SqliteSaver(tmp_path / "t.db") as saver:
            for _ in range(6):
                team.chat("t", saver).send("hi")
    with SqliteSaver(tmp_path / "t.db") as saver:
        entries = stored(saver)
        assert requests_in(saver) == model.requests
    assert any(entry.kind == "snapshot" for entry in entries)
    everything = b"".join(entry.content for entry in entries)
    assert everything.count(b"Mind the handbook.") == 1
    assert everything.count(b"Read a page of the handbook.") == 1


@pytest.mark.parametrize("options", [{}, {"context_tokens": 300}, {"guardrail": in_place}])
def test_a_request_costs_the_same_few_bytes_however_long_the_chat(options):
    model = FunctionModel(lambda request: "ok")
    agent = make(Agent, "solo", {"guardrail": None} | options, model=model)
    chat = agent.chat("t")
    for _ in range(100):
        chat.send("Another message.")
    calls = [
        each for each in chat.checkpointer.audit("t", content=True) if each.kind == "model_call"
    ]
    sizes = [
        len(str([each.content.get(field, "") for field in ("request", "window", "guarded")]))
        for each in calls
    ]
    assert max(sizes) < 80


def test_what_a_guardrail_changes_in_every_request_is_stored_once():
    agent = make(Agent, "solo", {"guardrail": redact}, model=FunctionModel(lambda request: "ok"))
    chat = agent.chat("t")
    for text in ("Card 4111.", "a", "b", "c"):
        chat.send(text)
    assert b"".join(entry.content for entry in stored(chat.checkpointer)).count(b"4###") == 1


def test_a_request_that_cannot_be_stored_is_still_sent():
    class Odd(HumanMessage):
        pass

    def add_odd(request):
        request.messages.append(Odd("?"))

    chat = make(Agent, "solo", {"guardrail": add_odd}, model=ScriptedModel("ok")).chat("t")
    assert chat.send("hi").text == "ok"
    with pytest.raises(InvalidInputError, match="could not be stored"):
        requests_in(chat.checkpointer)


def test_a_wrong_seq_or_thread_is_refused():
    chat = Agent(model=ScriptedModel("ok")).chat("t")
    chat.send("hi")
    for seq in (-1, 0, 1, 999):
        with pytest.raises(InvalidInputError, match="is no model call"):
            chat.checkpointer.request("t", seq)
    with pytest.raises(InvalidInputError, match="as an int"):
        chat.checkpointer.request("t", "3")
    with pytest.raises(InvalidInputError, match="has no entries"):
        chat.checkpointer.request("other", 3)


def test_an_erased_thread_has_only_the_requests_made_since():
    model = ScriptedModel("one", "two")
    chat = Agent(model=model, instructions="Help.").chat("t")
    saver = chat.checkpointer
    chat.send("secret")
    saver.erase("t")
    chat.send("hi")
    first, second = [event.seq for event in saver.audit("t") if event.kind == "model_call"]
    with pytest.raises(InvalidInputError, match="was erased"):
        saver.request("t", first)
    assert saver.request("t", second) == model.requests[1]


def test_a_call_of_the_first_release_says_that_it_has_no_request(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "journal/format_1/threads.sqlite", tmp_path)
    with SqliteSaver(path) as saver:
        calls = [
            (thread.thread_id, event.seq)
            for thread in saver.threads()
            for event in saver.audit(thread.thread_id, content=True)
            if event.kind == "model_call" and event.content
        ]
        with pytest.raises(InvalidInputError, match=r"0\.1\.0"):
            saver.request(*calls[0])
