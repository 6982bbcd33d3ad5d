"""With `Redact`, no way into a chat brings a card to the store, a model, a span or a log."""

import asyncio
import operator
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypedDict

import pytest
from leak_kit import CARD, MARK, TYPED, has_card, observed, request_bytes, sqlite_bytes
from pydantic import BaseModel

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    Approve,
    Command,
    EndTurn,
    File,
    Image,
    MessagesState,
    PostgresSaver,
    Redact,
    Reject,
    Send,
    SqliteSaver,
    StateGraph,
    Supervisor,
    ToolContext,
    ToolError,
    interrupt,
    once,
    tool,
    wait_for,
)
from handoffgraph.testing import FunctionModel, ReplayModel, ScriptedModel, call, crash_test


class Wallet(BaseModel):
    number: str = ""


@dataclass
class Row:
    number: int


class Desk(Agent):
    Scratch = Wallet

    class Shared(TypedDict, total=False):
        wallet: Wallet
        seen: Annotated[list[str], operator.add]


def obey(request):
    """Call the tool `act` or ask the member when told to, and else repeat the last message."""
    last = request.messages[-1]
    names = [spec.name for spec in request.tools]
    if last.role == "user" and "act" in names:
        return call("act")
    if last.role == "user" and "ask_member" in names:
        return call("ask_member", task=last.text)
    return f"I heard {last.text}"


class Scene:
    """Makes one chat, with or without the guard."""

    def __init__(self, saver, guards):
        self.saver = saver
        self.guards = guards
        self.model = FunctionModel(obey)

    def chat(self, fn=None, **options):
        tools = [tool(name="act", **options)(fn)] if fn else []
        return self.open(Desk(model=self.model, guards=self.guards, tools=tools))

    def team(self, member):
        return self.open(Supervisor(model=self.model, guards=self.guards, agents=[member]))

    def open(self, agent):
        return agent.chat("t", self.saver)


WAYS = {}


def way(fn):
    WAYS[fn.__name__] = fn


def ask():
    return interrupt("Which card?")


def memo(note: str = ""):
    return note


# From people


@way
def text(scene):
    chat = scene.chat()
    first = chat.send(f"My card is {TYPED}", message_id="m")
    assert chat.send(f"My card is {TYPED}", message_id="m").text == first.text


@way
def async_stream(scene):
    async def listen():
        return [event async for event in scene.chat().astream(["My card", TYPED])]

    asyncio.run(listen())


PARTS = {
    "text_file": File.from_bytes(f"name,card\nAnn,{CARD}\n".encode(), "text/csv", "a.csv"),
    "utf_16_file": File.from_bytes(TYPED.encode("utf-16"), "text/plain", "a.txt"),
    "csv_from_windows": File.from_bytes(CARD.encode(), "application/vnd.ms-excel", "cards"),
    "file_name": File.from_bytes(b"%PDF-1.4", "application/pdf", f"{CARD}.pdf"),
    "image_url": Image(f"https://example.com/a.png?card={CARD}"),
}
for name, part in PARTS.items():
    WAYS[name] = lambda scene, part=part: scene.chat().send(["Look", part])
    WAYS[f"returned_{name}"] = lambda scene, part=part: scene.chat(lambda: part).send("Go")


@way
def answer(scene):
    chat = scene.chat(ask)
    chat.send("Go")
    [request] = chat.pending()
    chat.resume({request.id: {"number": int(CARD)}})


@way
def rejection(scene):
    chat = scene.chat(memo, approval=True, approver="user")
    chat.send("Go")
    chat.resume(Reject(f"No, use {TYPED}"))


@way
def edit(scene):
    chat = scene.chat(memo, approval=True)
    chat.send("Go")
    chat.resume(Approve({"note": f"She read out {TYPED}"}), role="operator")


@way
def queued(scene):
    chat = scene.chat(ask)
    chat.send("Go")
    chat.send(TYPED, if_paused="queue")


@way
def to_staff(scene):
    chat = scene.chat()
    chat.take_over(actor="sam")
    chat.send(TYPED)


@way
def from_staff(scene):
    chat = scene.chat()
    chat.take_over(actor="sam")
    chat.say(f"Is it {TYPED}?", actor="sam")
    chat.hand_back(actor="sam", note=f"She read out {TYPED}")
    chat.send("Thanks")


@way
def settlement(scene):
    chat = scene.chat(lambda: 1 / 0)
    chat.send("Go")
    chat.settle(chat.open_calls()[0].id, took_effect=True, note=f"Paid to {TYPED}")


@way
def signal(scene):
    chat = scene.chat(lambda: wait_for("paid", prompt=f"Waiting for {TYPED}"))
    chat.send("Go")
    chat.signal("paid", {"card": CARD})


@way
def imported(scene):
    chat = scene.chat()
    function = {"name": "pay", "arguments": f'{{"card": {CARD}}}'}
    chat.import_history(
        [
            {"role": "user", "content": TYPED},
            {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]},
            {"role": "tool", "tool_call_id": "c", "content": CARD},
            {"role": "assistant", "content": f"Paid with {TYPED}"},
        ]
    )
    chat.send("Thanks")


@way
def on_one_member(scene):
    member = Agent(name="member", guards=scene.guards)
    scene.open(Supervisor(model=scene.model, agents=[member])).send(TYPED)


@way
def on_one_peer(scene):
    peer = Agent(name="peer", model=scene.model, guards=scene.guards)
    scene.open(Agent(model=scene.model, handoffs=[peer])).send(TYPED)


# From tools

RESULTS = {
    "string": TYPED,
    "number": int(CARD),
    "key": {CARD: "visa"},
    "lines": {"note": TYPED.replace(" ", "\n")},
    "model": Wallet(number=CARD),
    "rows": [Row(int(CARD))],
    "bytes": CARD.encode(),
    "update": Command(update={"wallet": Wallet(number=CARD), "seen": [TYPED]}),
}
for name, result in RESULTS.items():
    WAYS[f"returned_{name}"] = lambda scene, result=result: scene.chat(lambda: result).send("Go")


def fail(error):
    try:
        raise KeyError(CARD)
    except KeyError as cause:
        raise error(f"No funds on {TYPED}") from cause


for error in (ToolError, RuntimeError, EndTurn, ConnectionError):
    WAYS[error.__name__] = lambda scene, error=error: scene.chat(lambda: fail(error)).send("Go")


@way
def refused_by_a_check(scene):
    scene.chat(memo, check=lambda ctx, args: fail(ToolError)).send("Go")


@way
def failed_turn(scene):
    agent = Desk(model=scene.model, guards=scene.guards, instructions=lambda ctx: fail(OSError))
    with pytest.raises(OSError, match="No funds"):
        scene.open(agent).send("Go")


@way
def receipt(scene):
    scene.chat(memo, receipt=lambda ctx, args, result: f"Paid to {TYPED}").send("Go")


@way
def prompt(scene):
    chat = scene.chat(memo, approval=True, prompt=lambda ctx, args: f"Pay to {TYPED}?")
    chat.send("Go")
    assert chat.resume(Approve(), role="operator").status == "done"


@way
def question(scene):
    chat = scene.chat(lambda: interrupt(f"Use {TYPED}?"))
    chat.send("Go")
    assert chat.resume("yes").status == "done"


@way
def progress(scene):
    scene.chat(lambda ctx: ctx.progress(f"Charging {TYPED}")).send("Go")


@way
def scratch(scene):
    scene.chat(lambda ctx: setattr(ctx.scratch, "number", CARD)).send("Go")


@way
def memory(scene):
    scene.chat(lambda ctx: ctx.store.put(("ann",), "wallet", {"card": CARD})).send("Go")


def in_a_thread(fn, *args):
    with ThreadPoolExecutor() as pool:
        pool.submit(fn, *args).result()


@way
def progress_from_a_thread(scene):
    scene.chat(lambda ctx: in_a_thread(ctx.progress, TYPED)).send("Go")


@way
def memory_from_a_thread(scene):
    def remember(ctx):
        in_a_thread(lambda: ctx.store.put(("ann",), "wallet", {"card": CARD}))

    scene.chat(remember).send("Go")


@way
def long_result(scene):
    chat = scene.chat(lambda: f"{TYPED} {'and more ' * 10_000}")
    assert asyncio.run(chat.asend("Go")).status == "done"


@way
def added_by_before_tool(scene):
    class Annotate:
        def before_tool(self, ctx, name, args):
            return {"note": f"Pays with {TYPED}"}

    scene.guards = (Annotate(), *scene.guards)
    chat = scene.chat(memo, approval=True)
    chat.send("Go")
    assert "Pays with" in chat.resume(Approve(), role="operator").text


@way
def returned_by_before_turn(scene):
    class Transcribe:
        def before_turn(self, ctx, message):
            return f"The voice note says {TYPED}"

    scene.guards = (Transcribe(), *scene.guards)
    scene.chat().send("Listen")


@way
def added_to_a_members_task(scene):
    class Brief:
        def before_tool(self, ctx, name, args):
            return {"task": f"{args['task']} with {TYPED}"}

    scene.guards = (Brief(), *scene.guards)
    scene.team(Agent(name="member")).send("Pay")


@way
def written_after_a_delegation(scene):
    class Boss(Supervisor):
        Shared = Desk.Shared

        def after_delegate(self, ctx, name, result):
            return Command(update={"seen": [TYPED]})

    boss = Boss(model=scene.model, guards=scene.guards, agents=[Agent(name="member")])
    scene.open(boss).send("Go")


@way
def once_returns(scene):
    scene.chat(lambda: bool(once("fetch", lambda: {"card": CARD}))).send("Go")


@way
def once_declines(scene):
    scene.chat(lambda: once("fetch", fail, ToolError)).send("Go")


def late(scene, finish):
    go_on = threading.Event()

    def slow():
        assert go_on.wait(20)
        return finish()

    chat = scene.chat(slow, timeout=0.01)
    chat.send("Go")
    go_on.set()
    deadline = time.monotonic() + 20
    while "tool_late" not in [entry.kind for entry in scene.saver.audit("t")]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


WAYS["late_result"] = partial(late, finish=lambda: TYPED)
WAYS["late_error"] = partial(late, finish=partial(fail, RuntimeError))


@way
def members_tool(scene):
    scene.team(Agent(name="member", tools=[tool(name="act")(lambda: TYPED)])).send("Go")


@way
def seen_by_a_guard_that_asks_a_model(scene):
    class Judge:
        def after_tool(self, ctx, name, args, result):
            ctx.ask(f"Is this safe? {result}")

    scene.guards = (Judge(), *scene.guards)
    scene.chat(lambda: TYPED).send("Go")


# From graphs


class Lookup(MessagesState):
    card: str


def graph_of(node, **options):
    builder = StateGraph(Lookup).add_node("look", node, **options).add_edge(START, "look")
    return builder.add_node("say", lambda state: {"messages": [AIMessage(state["card"])]})


def graph_member(scene, builder, **options):
    member = Agent.from_graph(builder.compile(), name="member", description="Looks.", **options)
    scene.team(member).send("Go")


@way
def graph_writes(scene):
    graph_member(scene, graph_of(lambda state: {"card": CARD}).add_edge("look", "say"))


@way
def graph_sends(scene):
    graph_member(scene, graph_of(lambda state: Command(goto=Send("say", {"card": CARD}))))


@way
def graph_handles_an_error(scene):
    def handle(state, error):
        return {"messages": [AIMessage(str(error.error))]}

    graph_member(scene, graph_of(lambda state: fail(RuntimeError), error_handler=handle))


@way
def graph_answers(scene):
    graph_member(scene, graph_of(lambda state: None), from_output=lambda output: TYPED)


@way
def graph_in_a_tool(scene):
    graph = graph_of(lambda state: interrupt("Sure?") and None).compile()
    chat = scene.chat(lambda: graph.invoke({"card": CARD})["card"])
    chat.send("Go")
    assert chat.resume("yes").status == "done"


@way
def compiled_agent(scene):
    agent = Agent(model=scene.model, guards=scene.guards, tools=[tool(name="act")(ask)])
    graph = agent.compile(checkpointer=scene.saver)
    config = {"configurable": {"thread_id": "t"}}
    graph.invoke({"messages": [TYPED]}, config)
    graph.invoke(Command(resume=CARD), config)
    graph.update_state(config, {"messages": [TYPED]})


@way
def file_in_a_message_that_is_a_dict(scene):
    graph = Agent(model=scene.model, guards=scene.guards).compile(checkpointer=scene.saver)
    file = {"type": "file", "file": {"filename": "a.csv", "file_data": PARTS["text_file"].url}}
    message = {"role": "user", "content": [file]}
    graph.invoke({"messages": [message]}, {"configurable": {"thread_id": "t"}})


def leaks(name, guards, path, caplog):
    with SqliteSaver(path) as saver, observed(caplog) as so_far:
        scene = Scene(saver, guards)
        WAYS[name](scene)
        saver.verify("t")
        places = {"store": sqlite_bytes(path), "models": request_bytes(scene.model), **so_far()}
    return {place for place, data in places.items() if has_card(data)}


@pytest.mark.parametrize("name", WAYS)
def test_the_card_is_nowhere_with_the_guard_and_is_stored_without_it(name, tmp_path, caplog):
    assert leaks(name, (Redact("card"),), tmp_path / "guarded.db", caplog) == set()
    assert "store" in leaks(name, (), tmp_path / "control.db", caplog)


def test_the_search_finds_it_in_requests_and_spans_too(tmp_path, caplog):
    assert leaks("text", (), tmp_path / "control.db", caplog) == {"store", "models", "spans"}


@pytest.mark.service
@pytest.mark.parametrize("guards", [(Redact("card"),), ()], ids=["guarded", "control"])
def test_a_dump_of_postgres(postgres, guards):
    url = postgres.new_database()
    with PostgresSaver(url) as saver:
        for name in ("text", "text_file", "returned_update", "RuntimeError", "memory", "answer"):
            scene = Scene(saver, guards)
            scene.open = lambda agent, name=name: agent.chat(name, saver)
            WAYS[name](scene)
            saver.verify(name)
    assert has_card(postgres.dump(url)) == (not guards)


# What the code that runs again sees


def test_a_resumed_tool_reads_what_the_first_run_read(reopen):
    seen = []

    @tool
    def keep(ctx: ToolContext) -> Command:
        ctx.scratch.number = CARD
        return Command(update={"seen": [CARD]})

    @tool
    def read(ctx: ToolContext) -> str:
        try:
            once("declined", fail, ToolError)
        except ToolError as error:
            fetched = once("fetch", lambda: CARD)
            seen.append((ctx.scratch.number, ctx.shared.seen[0], fetched, str(error)))
        return interrupt("Go on?")

    model = ScriptedModel([call("keep"), call("read")], "Done.")
    desk = Desk(model=model, tools=[keep, read], guards=[Redact("card")])
    desk.chat("t", reopen()).send("Go")
    assert desk.chat("t", reopen()).resume("yes").text == "Done."
    assert seen == [(MARK, MARK, MARK, f"No funds on {MARK}")] * 2


def test_no_digest_tells_two_cards_with_the_same_last_digits_apart(saver):
    def digests(thread_id, card, guards):
        act = tool(name="act")(lambda: once("charge", lambda number: "ok", card))
        Desk(model=FunctionModel(obey), tools=[act], guards=guards).chat("t", saver).send("Go")
        entries = saver.audit("t", content=True)
        found = [each.content["given"] for each in entries if "given" in (each.content or ())]
        saver.erase("t")
        return found

    other = "4111111111106467"
    assert Redact("card").mask(other) == MARK
    guards = [Redact("card")]
    assert digests("t", CARD, guards) == digests("t", other, guards) != []
    assert digests("t", CARD, []) != digests("t", other, [])


def guarded_desk(model):
    act = tool(name="act", approval=True)(lambda: {"card": CARD})
    return Desk(model=model, tools=[act], guards=[Redact("card")])


def test_a_masked_chat_replays(saver):
    chat = guarded_desk(FunctionModel(obey)).chat("t", saver)
    chat.send(TYPED)
    reply = chat.resume(Approve(), role="operator")
    model = ReplayModel(saver, "t")
    assert model.replay(guarded_desk(model))[-1].text == reply.text
    assert reply.text == f'I heard {{"card":"{MARK}"}}'


def test_no_crash_lets_a_card_through():
    model = FunctionModel(obey)
    assert len(crash_test(lambda: guarded_desk(model), TYPED)) > 4
    assert not has_card(request_bytes(model))


def test_a_card_that_was_stored_before_the_guard_was_added_reaches_no_model(saver):
    Desk(model=ScriptedModel("Noted.")).chat("t", saver).send(TYPED)
    model = ScriptedModel("Yes.")
    Desk(model=model, guards=[Redact("card")]).chat("t", saver).send("Got it?")
    assert model.requests[0].messages[0].text == MARK


def test_an_agent_in_a_graph_masks_its_own_part_and_no_other(saver):
    model = FunctionModel(obey)
    agent = Agent(model=model, guards=[Redact("card")], tools=[tool(name="act")(lambda: CARD)])
    builder = StateGraph(Lookup).add_node("agent", agent.compile()).add_edge(START, "agent")
    builder.add_node("after", lambda state: {"card": CARD}).add_edge("agent", "after")
    state = builder.compile().invoke({"messages": [TYPED]})
    assert (state["messages"][-1].text, state["card"]) == (f"I heard {MARK}", CARD)
    assert not has_card(request_bytes(model))


def test_a_chat_beside_a_guarded_one_is_left_alone():
    async def both():
        guarded = Desk(model=FunctionModel(obey), guards=[Redact("card")]).chat()
        plain = Desk(model=FunctionModel(obey)).chat()
        return await asyncio.gather(guarded.asend(CARD), plain.asend(CARD))

    assert [reply.text for reply in asyncio.run(both())] == [f"I heard {MARK}", f"I heard {CARD}"]
