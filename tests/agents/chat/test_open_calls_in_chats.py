"""How a call ends, and what may run while it is open."""

import asyncio
import contextlib
import itertools
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest
from team_kit import results, sent, texts

from handoffgraph import (
    START,
    Agent,
    Approve,
    Command,
    EndTurn,
    InvalidInputError,
    Limits,
    MessagesState,
    Reject,
    RunCancelledError,
    StateGraph,
    Supervisor,
    ToolCall,
    ToolError,
    ToolMessage,
    UnknownOutcomeError,
    once,
    tool,
)
from handoffgraph.testing import ReplayModel, ScriptedModel, call

PAY = call("pay", cents=9)


def paying(*errors, **options):
    """A tool that raises these in turn and then succeeds, and the keys that it was given."""
    keys, left = [], list(errors)

    @tool(**options)
    def pay(ctx, cents: int):
        keys.append(ctx.idempotency_key)
        if left:
            raise left.pop(0)
        return "Paid."

    return pay, keys


def caused(error, cause):
    error.__context__, error.__suppress_context__ = cause, True
    return error


def status(code):
    response = httpx.Response(code, request=httpx.Request("POST", "http://127.0.0.1"))
    return httpx.HTTPStatusError("", request=response.request, response=response)


def wait_for(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("error", "end"),
    [
        (ToolError("No funds."), None),
        (caused(ToolError("No funds."), status(402)), None),
        (caused(ToolError("It is down."), ConnectionRefusedError()), None),
        (EndTurn("Bye."), None),
        (KeyError(), "failed"),
        (status(409), "failed"),
        (caused(EndTurn("Sorry."), KeyError()), "failed"),
        (status(504), "unknown"),
        (urllib.error.HTTPError("", 502, "", None, None), "unknown"),
        (ConnectionResetError(), "unknown"),
        (httpx.RemoteProtocolError(""), "unknown"),
        (UnknownOutcomeError(), "unknown"),
        (caused(ToolError("Try later."), httpx.ReadTimeout("")), "unknown"),
        (caused(EndTurn("Try later."), TimeoutError()), "unknown"),
        (ExceptionGroup("", [KeyError(), caused(ValueError(), status(503))]), "unknown"),
    ],
    ids=repr,
)
def test_an_error_says_how_the_call_ended(error, end):
    chat = Agent(model=ScriptedModel(PAY, "ok"), tools=[paying(error)[0]]).chat()
    chat.send("Pay")
    assert [each.end for each in chat.open_calls()] == ([end] if end else [])


def test_a_call_that_is_declined_after_an_effect_stays_open():
    @tool
    def pay(cents: int):
        once("debit", lambda: None)
        raise ToolError("The credit was refused.")

    chat = Agent(model=ScriptedModel(PAY, PAY), tools=[pay]).chat()
    assert chat.send("Pay").status == "paused"
    assert [(each.tool, each.end) for each in chat.open_calls()] == [("pay", "failed")]


def test_a_lookup_is_never_open(open_chat):
    pay, keys = paying(TimeoutError(), TimeoutError(), read_only=True)
    model = ScriptedModel(PAY, PAY, call("pay", cents=1), "ok")
    chat = open_chat(Agent(model=model, tools=[pay]))
    assert (chat.send("Look").status, len(keys), chat.open_calls()) == ("done", 3, [])


@pytest.mark.parametrize("second", [KeyError(), ToolError("Busy.")], ids=repr)
def test_a_repeat_that_fails_or_is_declined_settles_nothing(open_chat, second):
    pay, keys = paying(TimeoutError(), second, idempotent=True)
    chat = open_chat(Agent(model=ScriptedModel(PAY, PAY, "Later.", PAY, "ok"), tools=[pay]))
    chat.send("Pay")
    assert [(each.id, each.end) for each in chat.open_calls()] == [(keys[0], "unknown")]
    chat.send("Again")
    assert (keys, chat.open_calls()) == ([keys[0]] * 3, [])


def test_a_request_shows_the_earlier_calls_and_names_the_option_for_lookups(open_chat):
    pay, keys = paying(ToolError("No."), TimeoutError())
    model = ScriptedModel(*[call("pay", cents=cents) for cents in (1, 2, 3)])
    chat = open_chat(Agent(model=model, tools=[pay]))
    chat.send("Pay")
    value = chat.pending()[0].value
    assert (value["repeat"], "read_only=True" in value["why"]) == (True, True)
    assert value["earlier"] == [
        {"id": keys[0], "arguments": {"cents": 1}, "end": "declined", "open": False},
        {"id": keys[1], "arguments": {"cents": 2}, "end": "unknown", "open": True},
    ]


@pytest.mark.parametrize(("took_effect", "told"), [(True, "took effect"), (False, "did not take")])
def test_a_settled_call_bars_nothing_and_its_agent_is_told_once(saver, took_effect, told):
    pay, keys = paying(TimeoutError())
    model = ScriptedModel(PAY, "Unsure.", PAY, "ok")
    chat = Agent(model=model, tools=[pay]).chat("t", saver)
    chat.send("Pay")
    chat.settle(keys[0], took_effect=took_effect, actor="ann", note="Ref 7.")
    assert (chat.open_calls(), chat.send("Another").status, len(set(keys))) == ([], "done", 2)
    [note] = [text for text in texts(model.requests[-1].messages) if "Ref 7." in text]
    assert told in note
    assert "Ref 7." not in repr((chat.view(), chat.history(), chat.events()))
    [entry] = [each for each in saver.audit("t") if each.kind == "settled"]
    assert (entry.name, entry.actor) == ("pay", "ann")
    with pytest.raises(InvalidInputError, match="No open call"):
        chat.settle(keys[0], took_effect=True)


@pytest.mark.parametrize(("took_effect", "runs"), [(True, 1), (False, 2)])
def test_a_waiting_repeat_runs_only_if_the_settled_call_had_no_effect(open_chat, took_effect, runs):
    pay, keys = paying(TimeoutError())
    chat = open_chat(Agent(model=ScriptedModel(PAY, PAY, "ok"), tools=[pay]))
    chat.send("Pay")
    chat.settle(keys[0], took_effect=took_effect)
    assert (chat.resume(Approve(), role="operator").status, len(keys)) == ("done", runs)


def test_a_supervisor_hears_only_the_fate_of_its_member_s_call():
    pay, keys = paying(TimeoutError())
    model = ScriptedModel(call("ask_bob", task="Pay."), call("pay", cents=4711), "?", "?", "ok")
    chat = Supervisor(name="desk", model=model, agents=[Agent(name="bob", tools=[pay])]).chat()
    chat.send("Pay")
    chat.settle(keys[0], took_effect=True, note="Ref 7.")
    chat.send("Well?")
    heard = " ".join(texts(sent(model, "desk")[-1].messages))
    assert ("took effect" in heard, "4711" in heard, "Ref 7." in heard) == (True, False, False)


def test_a_unique_call_gets_the_first_one_s_result_in_any_turn(open_chat):
    paid = []

    @tool(unique=("amount",), approval=True)
    def pay(amount: Decimal, memo: str):
        paid.append(memo)
        return f"Receipt for {memo}."

    first, second = call("pay", amount="9", memo="a"), call("pay", amount="9.00", memo="b")
    model = ScriptedModel(first, "ok", second, "ok")
    chat = open_chat(Agent(model=model, tools=[pay]))
    chat.send("Pay")
    chat.resume(Approve(), role="operator")
    assert (chat.send("Pay").status, paid) == ("done", ["a"])
    told = results(model.requests[-1])[-1]
    assert ("did not run" in told, told.endswith("Receipt for a.")) == (True, True)


def test_a_unique_call_runs_once_across_parallel_members():
    paid = []

    @tool(unique=("cents",))
    async def pay(cents: int):
        await asyncio.sleep(0.02)
        paid.append(cents)

    asks = [call(f"ask_{name}", task="Pay.") for name in "ab"]
    model = ScriptedModel(desk=[asks, "ok"], a=[PAY, "ok"], b=[PAY, "ok"])
    members = [Agent(name=name, tools=[pay]) for name in "ab"]
    Supervisor(name="desk", model=model, agents=members).chat().send("Pay")
    assert paid == [9]


def test_a_call_sent_twice_in_a_reply_runs_once():
    pay, keys = paying()
    twice = ToolCall("c", "pay", PAY.arguments)
    model = ScriptedModel([twice, twice], "ok")
    Agent(model=model, tools=[pay]).chat().send("Pay")
    assert (len(keys), results(model.requests[-1])) == (1, ["Paid."])


class Hung:
    def __init__(self, **options):
        self.began, self.released = threading.Event(), threading.Event()

        @tool(**options)
        def pay(cents: int):
            self.began.set()
            self.released.wait(20)
            return "Receipt 7."

        self.model = ScriptedModel(PAY, "ok")
        self.tools = [pay]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_cancel_gives_up_on_a_call_that_hangs(run, saver, monkeypatch, read_only):
    monkeypatch.setattr("handoffgraph.core.ends.PATIENCE", 20 if read_only else 0.1)
    hung = Hung(read_only=read_only)
    chat = Agent(model=hung.model, tools=hung.tools).chat("t", saver)
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(lambda: asyncio.run(chat.asend("a")) if run.is_async else chat.send("a"))
        assert hung.began.wait(10)
        assert pool.submit(chat.cancel).result(10)
        assert [each.end for each in chat.open_calls()] == ([] if read_only else ["unknown"])
        hung.released.set()
        assert type(turn.exception(10)) is RunCancelledError
    if not run.is_async:  # `asyncio.run` has closed the loop that the call would have ended on
        wait_for(lambda: not chat.open_calls())
        chat.send("Well?")
        assert ("Receipt 7." in repr(hung.model.requests[-1])) == (not read_only)
    saver.verify("t")


@pytest.mark.parametrize("read_only", [False, True])
def test_so_does_a_time_limit(saver, monkeypatch, read_only):
    monkeypatch.setattr("handoffgraph.core.ends.PATIENCE", 20 if read_only else 0.1)
    hung = Hung(read_only=read_only)
    chat = Agent(model=hung.model, tools=hung.tools, limits=Limits(seconds=0.3)).chat("t", saver)
    assert chat.send("Pay").status == "limit"
    assert (hung.began.is_set(), len(chat.open_calls())) == (True, int(not read_only))
    hung.released.set()
    wait_for(lambda: not chat.open_calls())


def test_a_closed_turn_keeps_the_reason_for_a_rejection(open_chat):
    model = ScriptedModel([PAY, call("pay", cents=1)], "ok")
    chat = open_chat(Agent(model=model, tools=[paying(approval=True)[0]]))
    chat.send("Pay")
    chat.resume({chat.pending()[0].id: Reject("Too old.")}, role="operator")
    chat.send("Well?", if_paused="cancel")
    assert results(model.requests[-1])[0].endswith("Too old.")


@pytest.mark.parametrize("memos", ["A" + "".join(m) for m in itertools.product("AB", repeat=3)])
def test_an_idempotent_call_pays_once_however_its_wordings_alternate(memos):
    paid, arrives = set(), [False, False, True, True]

    @tool(idempotent=True)
    def debit(ctx, memo: str):
        if arrives.pop(0):
            paid.add(ctx.idempotency_key)
        if arrives:
            raise ConnectionResetError

    model = ScriptedModel(*(call("debit", memo=memo) for memo in memos), "Done.")
    chat = Agent(model=model, tools=[debit]).chat()
    chat.send("Pay")
    while chat.pending():  # the operator looks at the provider's ledger
        chat.resume(Reject() if paid else Approve(), role="operator")
    assert len(paid) == 1


def test_an_error_that_the_caller_is_handling_is_no_cause():
    chat = Agent(model=ScriptedModel(PAY, "ok"), tools=[paying(ToolError("No."))[0]]).chat()
    try:
        raise TimeoutError
    except TimeoutError:
        chat.send("Pay")
    assert chat.open_calls() == []


@pytest.mark.parametrize(("then", "listed"), [(ToolError("Sorry."), "pay"), (None, "debit")])
def test_an_unknown_once_that_its_tool_has_caught_is_not_forgotten(then, listed):
    def debit():
        raise TimeoutError

    @tool
    def pay(cents: int):
        with contextlib.suppress(TimeoutError):
            once("debit", debit)
        if then:
            raise then

    chat = Agent(model=ScriptedModel(PAY, "ok"), tools=[pay]).chat()
    chat.send("Pay")
    assert [(each.tool, each.end) for each in chat.open_calls()] == [(listed, "unknown")]


def test_of_two_approved_repeats_of_one_call_only_one_runs():
    pay, keys = paying(TimeoutError())
    chat = Agent(model=ScriptedModel(PAY, [PAY, PAY], "ok"), tools=[pay]).chat()
    chat.send("Pay")
    for request in chat.pending():
        chat.resume({request.id: Approve()}, role="operator")
    assert keys == [keys[0]] * 2


def test_an_approval_lapses_when_another_member_has_repeated_the_open_call():
    first, first_keys = paying(TimeoutError())
    second, second_keys = paying()
    ask_a, ask_b = (call(f"ask_{name}", task="Pay.") for name in "ab")
    model = ScriptedModel(desk=[ask_a, [ask_a, ask_b], "ok"], a=[PAY, "ok"] * 2, b=[PAY, "ok"])
    members = [Agent(name="a", tools=[first]), Agent(name="b", tools=[second])]
    chat = Supervisor(name="desk", model=model, agents=members).chat()
    chat.send("Pay")
    for agent in "ab":
        (request,) = [each for each in chat.pending() if each.agent == agent]
        reply = chat.resume({request.id: Approve()}, role="operator")
    assert (reply.text, first_keys, second_keys) == ("ok", [first_keys[0]] * 2, [])
    told = [results(request) for request in model.requests if request.agent == "b"][-1]
    assert told == ["This call did not run: the call that it repeats has been done since."]


@pytest.mark.parametrize(
    ("errors", "options"), [([], {"unique": ("cents",)}), ([TimeoutError()], {"idempotent": True})]
)
def test_another_tool_of_the_same_name_gets_no_key_and_no_result(errors, options):
    (hotel, hotel_keys), (flight, flight_keys) = paying(*errors, **options), paying(**options)
    asks = [call(f"ask_{name}", task="Pay.") for name in "ab"]
    model = ScriptedModel(desk=[*asks, "ok"], a=[PAY, "ok"], b=[PAY, "ok"])
    members = [Agent(name="a", tools=[hotel]), Agent(name="b", tools=[flight])]
    chat = Supervisor(name="desk", model=model, agents=members).chat()
    assert chat.send("Pay").status == "paused"
    chat.resume(Approve(), role="operator")
    assert (len({*hotel_keys, *flight_keys}), len(chat.open_calls())) == (2, len(errors))


def test_a_unique_call_s_twin_gets_the_result_that_a_command_gave():
    @tool(unique=("cents",))
    def pay(ctx, cents: int):
        return Command(update={"messages": [ToolMessage("No. 7", tool_call_id=ctx.tool_call_id)]})

    model = ScriptedModel(PAY, PAY, "ok")
    Agent(model=model, tools=[pay]).chat().send("Pay")
    assert [text.endswith("No. 7") for text in results(model.requests[-1])] == [True, True]


def test_a_once_that_its_tool_has_caught_bars_that_tool_until_the_agent_has_heard():
    debits = []

    def debit():
        debits.append(9)
        raise TimeoutError

    @tool
    def pay(cents: int):
        with contextlib.suppress(TimeoutError):
            once("debit", debit)

    chat = Agent(model=ScriptedModel(PAY, PAY, "ok"), tools=[pay]).chat()
    assert chat.send("Pay").status == "paused"
    chat.settle(chat.open_calls()[0].id, took_effect=True)
    assert (chat.resume(Approve(), role="operator").status, debits) == ("done", [9])


def test_a_server_error_counts_whatever_its_response_is():
    error = RuntimeError()
    error.status_code, error.response = 504, {"error": "Gateway"}
    pay, _ = paying(caused(ToolError("Later."), error))
    chat = Agent(model=ScriptedModel(PAY, "ok"), tools=[pay]).chat()
    chat.send("Pay")
    assert [each.end for each in chat.open_calls()] == ["unknown"]


def test_one_function_is_one_tool_in_two_nodes_of_a_graph(saver):
    pay, keys = paying(TimeoutError(), idempotent=True)
    agents = [
        (n, Agent(name=n, model=ScriptedModel(PAY, "ok"), tools=[pay]).compile()) for n in "ab"
    ]
    graph = StateGraph(MessagesState).add_sequence(agents).add_edge(START, "a").compile(saver)
    graph.invoke({"messages": ["Pay"]}, {"configurable": {"thread_id": "t"}})
    assert keys == [keys[0]] * 2


def test_a_thread_with_a_settled_call_and_repeated_approvals_replays(saver):
    def agent(model):
        return Agent(model=model, tools=[paying(TimeoutError(), approval=True)[0]])

    chat = agent(ScriptedModel(PAY, "Unsure.", PAY, "Paid.")).chat("t", saver)
    for text in ("Pay", "Again"):
        for each in chat.open_calls():
            chat.settle(each.id, took_effect=False)
        chat.send(text)
        chat.resume(Approve(), role="operator")
    model = ReplayModel(saver, "t")
    assert [reply.text for reply in model.replay(agent(model))] == ["", "Unsure.", "", "Paid."]
