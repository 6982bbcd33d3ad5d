"""A customer's view says what became of each effect, once, however its turn ended."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel
from team_kit import results

from handoffgraph import (
    START,
    Agent,
    Approve,
    EndTurn,
    GraphDefinitionError,
    Limits,
    MessagesState,
    ModelError,
    Reject,
    RunCancelledError,
    StateGraph,
    Supervisor,
    ToolError,
    ToolNode,
    interrupt,
    once,
    tool,
)
from handoffgraph.hosting import decode_event, encode_event
from handoffgraph.testing import ScriptedModel, call, crash_test

PAY = call("pay", cents=9)
DEFAULT = "An action was completed."
CHECKED = "We have checked, and the action went through."


def worded(ctx, args, result):
    return f"We paid {args['cents']} cents ({result})."


async def worded_later(ctx, args, result):
    return worded(ctx, args, result)


def paying(*errors, **options):
    """A tool that raises these in turn, and then succeeds."""
    left = list(errors)

    @tool(**options)
    def pay(cents: int):
        if left:
            raise left.pop(0)
        return "ref 7"

    return pay


def clerk(*steps, pay, **settings):
    return Agent(name="clerk", model=ScriptedModel(*steps), tools=[pay], **settings)


def receipts(chat, **page):
    notes = chat.view(**page).notes
    return [(note.status, note.text) for note in notes if note.kind == "receipt"]


def statuses(chat, **page):
    return [note.status for note in chat.view(**page).notes]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("receipt", "text"),
    [
        (worded, "We paid 9 cents (ref 7)."),
        (worded_later, "We paid 9 cents (ref 7)."),
        ("Paid back.", "Paid back."),
        (lambda ctx, args, result: None, DEFAULT),
        (None, DEFAULT),
    ],
)
def test_a_done_call_has_a_receipt_that_needs_no_code_to_read(fresh, receipt, text):
    agent = clerk(PAY, "Done.", pay=paying(receipt=receipt))
    agent.chat("t", fresh()).send("Pay", message_id="m")
    [note] = Agent(model=ScriptedModel()).chat("t", fresh()).view().notes
    assert (note.kind, note.status, note.text, note.after) == ("receipt", "done", text, "m")


class Count(BaseModel):
    paid: int = 0


def raising(error):
    def receipt(ctx, args, result):
        raise error

    return receipt


@pytest.mark.parametrize(
    "receipt",
    [
        raising(KeyError("secret")),
        raising(ToolError("secret")),
        raising(EndTurn("secret")),
        raising(TimeoutError()),
        raising(asyncio.CancelledError()),
        lambda ctx, args, result: {"secret": result},
        lambda ctx, args, result: interrupt("secret"),
        lambda ctx, args, result: setattr(ctx.scratch, "paid", object()),
    ],
)
def test_a_receipt_that_goes_wrong_changes_nothing(open_chat, receipt):
    class Clerk(Agent):
        Scratch = Count

    model = ScriptedModel(PAY, "Done.")
    chat = open_chat(Clerk(model=model, tools=[paying(receipt=receipt)]))
    assert chat.send("Pay").text == "Done."
    assert (results(model.requests[-1]), chat.open_calls()) == (["ref 7"], [])
    assert receipts(chat) == [("done", DEFAULT)]


@pytest.mark.parametrize(
    "options",
    [{"receipt": 3}, {"receipt": lambda ctx, args: ""}, {"receipt": "Seen.", "read_only": True}],
)
def test_a_receipt_that_cannot_be_used_is_refused(options):
    with pytest.raises(GraphDefinitionError, match="receipt"):
        paying(**options)


@pytest.mark.parametrize(
    "pay",
    [
        paying(read_only=True),
        paying(ToolError("No funds."), receipt="Paid."),
        paying(check=lambda ctx, args: False, receipt="Paid."),
    ],
)
def test_a_call_with_no_effect_has_none(pay):
    chat = clerk(PAY, "No.", pay=pay).chat()
    chat.send("Pay")
    assert chat.view().notes == ()


def test_a_receipt_stands_when_the_model_then_fails(open_chat):
    chat = open_chat(clerk(PAY, ModelError("secret"), "Done.", pay=paying(receipt="Paid.")))
    with pytest.raises(ModelError):
        chat.send("Pay")
    assert statuses(chat) == ["done", "failed"]
    chat.resume()
    assert statuses(chat) == ["done"]


def test_a_receipt_stands_at_a_limit(open_chat):
    chat = open_chat(clerk(PAY, pay=paying(), limits=Limits(model_calls=1)))
    reply = chat.send("Pay")
    assert statuses(chat) == ["done", "limit"]
    assert reply.reason not in repr(chat.view())


def test_a_receipt_stands_after_a_cancel_while_the_tool_ran(saver):
    began = threading.Event()
    stopped = threading.Event()

    @tool(receipt="Paid.")
    def pay(cents: int):
        began.set()
        assert stopped.wait(30)
        return "ok"

    async def main():
        turn = asyncio.ensure_future(chat.asend("Pay"))
        await asyncio.to_thread(began.wait, 30)
        assert (await chat.aview()).notes == ()
        turn.cancel()
        await asyncio.sleep(0)
        stopped.set()
        await asyncio.gather(turn, return_exceptions=True)
        assert await chat.acancel()

    chat = clerk(PAY, pay=pay).chat("t", saver)
    asyncio.run(main())
    assert statuses(chat) == ["done", "cancelled"]
    assert receipts(chat) == [("done", "Paid.")]


def test_a_receipt_is_worded_although_another_caller_cancels(saver):
    began = threading.Event()

    @tool(receipt=worded_later)
    def pay(cents: int):
        began.set()
        wait_until(cancelling.is_set)
        return "ref 7"

    async def never(request):
        await asyncio.Event().wait()

    class Stalls(ScriptedModel):
        async def complete(self, request, listener):
            if began.is_set():
                await never(request)
            return await super().complete(request, listener)

    cancelling = threading.Event()
    chat = Agent(model=Stalls(PAY), tools=[pay]).chat("t", saver)
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(chat.send, "Pay")
        assert began.wait(30)
        cancel = pool.submit(chat.cancel)
        cancelling.set()
        assert cancel.result()
        assert isinstance(turn.exception(), RunCancelledError)
    assert receipts(chat) == [("done", "We paid 9 cents (ref 7).")]


def test_no_crash_makes_the_view_disagree_with_the_bank():
    @tool(receipt="Paid.")
    def pay(ctx, cents: int):
        ctx.context.append(cents)

    runs = crash_test(lambda: clerk(PAY, "Done.", pay=pay), "Pay", context=list)
    seen = set()
    for run in runs:
        [(status, _)] = receipts(run.chat)
        seen.add(status)
        assert (status == "checking") == bool(run.chat.open_calls())
        for each in run.chat.open_calls():
            run.chat.settle(each.id, took_effect=bool(run.context))
        assert [each for each, _ in receipts(run.chat)] == ["done" if run.context else "not_done"]
    assert seen == {"done", "checking"}


@pytest.mark.parametrize(("took_effect", "status"), [(True, "done"), (False, "not_done")])
@pytest.mark.parametrize("error", [TimeoutError("secret"), KeyError("secret")])
def test_an_open_call_is_being_checked_until_it_is_settled(open_chat, error, took_effect, status):
    chat = open_chat(clerk(PAY, "Hm.", pay=paying(error, receipt="Paid.")))
    chat.send("Pay")
    before = chat.view()
    chat.settle(chat.open_calls()[0].id, took_effect=took_effect, actor="secret", note="secret")
    [checking], [settled] = before.notes, chat.view().notes
    assert (checking.status, settled.status, settled.id) == ("checking", status, checking.id)
    [event] = chat.events(after=before.seq)
    assert (event.type, event.id, event.status) == ("note", settled.id, status)
    assert decode_event(encode_event(event)) == event
    assert "secret" not in repr((before, chat.view(), event))


@pytest.mark.parametrize(("took_effect", "status"), [(True, "done"), (False, "not_done")])
def test_what_a_check_found_follows_all_that_was_said_meanwhile(open_chat, took_effect, status):
    steps = (PAY, "We are checking.", "We are still checking.", "You are welcome.")
    chat = open_chat(clerk(*steps, pay=paying(TimeoutError())))
    chat.send("Pay")
    chat.send("Well?")
    chat.settle(chat.open_calls()[0].id, took_effect=took_effect)
    last = chat.view(limit=2)
    assert [(note.status, note.after) for note in last.notes] == [(status, last.messages[-1].id)]
    assert statuses(chat, before=last.earlier) == []
    chat.send("Thanks")
    assert chat.view().notes == last.notes
    assert statuses(chat, limit=2) == []


@pytest.mark.parametrize("declines", [False, True])
def test_a_late_result_ends_the_checking(saver, declines):
    go_on = threading.Event()

    @tool(timeout=0.01, receipt=worded)
    def pay(cents: int):
        assert go_on.wait(30)
        if declines:
            raise ToolError("No funds.")
        return "ref 7"

    chat = clerk(PAY, "Hm.", pay=pay).chat("t", saver)
    seq = chat.send("Pay").seq
    assert statuses(chat) == ["checking"]
    go_on.set()
    wait_until(lambda: chat.events(after=seq))
    [event] = chat.events(after=seq)
    assert receipts(chat) == [(event.status, event.text)]
    assert event.status == ("not_done" if declines else "done")
    assert declines or event.text == "We paid 9 cents (ref 7)."


def test_a_repeat_takes_over_the_receipt_of_the_call_that_it_repeats(open_chat):
    pay = paying(TimeoutError(), TimeoutError(), idempotent=True, receipt="Paid.")
    chat = open_chat(clerk(PAY, "Hm.", PAY, "Hm.", PAY, "Done.", pay=pay))
    chat.send("Pay", message_id="first")
    chat.send("Again")
    [checking] = chat.view().notes
    assert (checking.status, checking.after, statuses(chat, limit=2)) == ("checking", "first", [])
    chat.send("Once more", message_id="third")
    [done] = chat.view().notes
    assert (done.id, done.text, done.after) == (checking.id, "Paid.", "third")
    assert statuses(chat, before=chat.view(limit=2).earlier) == []


def test_settling_a_call_and_its_repeat_is_one_receipt():
    pay = paying(TimeoutError(), TimeoutError(), idempotent=True)
    chat = clerk(PAY, "Hm.", PAY, "Hm.", pay=pay).chat()
    chat.send("Pay")
    chat.send("Again")
    chat.settle(chat.open_calls()[0].id, took_effect=True)
    earlier = chat.view(limit=2).earlier
    assert statuses(chat) == statuses(chat, limit=2) == ["done"]
    assert statuses(chat, before=earlier) == []


def test_a_repeat_that_unique_answers_is_no_second_payment(open_chat):
    pay = paying(unique=("cents",), receipt="Paid.")
    chat = open_chat(clerk(PAY, "Done.", PAY, "Done before.", pay=pay))
    chat.send("Pay")
    assert "note" not in [event.type for event in chat.stream("Again")]
    assert receipts(chat) == [("done", "Paid.")]


def test_the_approval_of_a_repeat_reads_as_checking(open_chat):
    pay = paying(TimeoutError(), approval=True, approver="user", prompt="Pay 9?")
    chat = open_chat(clerk(PAY, PAY, "Hm.", pay=pay))
    chat.send("Pay")
    [paused] = [event for event in chat.stream(Approve()) if event.type == "paused"]
    [pause] = chat.view().pauses
    assert (pause.mine, pause.prompt) == (False, paused.prompt)
    assert pause.prompt.startswith("We are checking")
    chat.resume(Reject(), role="operator")
    assert statuses(chat) == ["", "approved", "checking"]


def test_a_run_of_default_receipts_is_one_note():
    @tool(receipt="Mailed.")
    def mail():
        pass

    calls = [call("pay", cents=cents) for cents in (1, 2, 3)]
    model = ScriptedModel(*calls, call("mail"), call("mail"), PAY, "Done.")
    chat = Agent(model=model, tools=[paying(), mail]).chat()
    chat.send("Go")
    texts = [text for _, text in receipts(chat)]
    assert texts == ["Several actions were completed.", "Mailed.", "Mailed.", DEFAULT]


@pytest.mark.parametrize("receipt", [None, "Paid."])
def test_a_stream_gains_an_event_only_for_a_worded_receipt(open_chat, receipt):
    chat = open_chat(clerk(PAY, "Done.", pay=paying(receipt=receipt)))
    live = chat.stream("Pay")
    types = [event.type for event in live]
    assert types == ["note"] * bool(receipt) + ["text", "done"]
    assert [event.type for event in chat.events()] == types


def test_a_member_of_a_nested_team_gives_a_receipt(open_chat):
    cashier = Agent(name="cashier", tools=[paying(receipt="Paid.")])
    model = ScriptedModel(
        desk=[call("ask_office", task="Pay"), "Done."],
        office=[call("ask_cashier", task="Pay"), "ok"],
        cashier=[PAY, "ok"],
    )
    office = Supervisor(name="office", agents=[cashier])
    chat = open_chat(Supervisor(name="desk", agents=[office], model=model))
    assert [event.text for event in chat.stream("Pay") if event.type == "note"] == ["Paid."]
    assert receipts(chat) == [("done", "Paid.")]


def graph_of(*nodes):
    builder = StateGraph(MessagesState)
    previous = START
    for number, node in enumerate(nodes):
        builder.add_node(f"n{number}", node)
        builder.add_edge(previous, f"n{number}")
        previous = f"n{number}"
    return builder.compile()


def asks_to_pay(state):
    wanted = {"id": "1", "name": "pay", "args": {"cents": 9}}
    return {"messages": [{"role": "assistant", "content": "", "tool_calls": [wanted]}]}


def fails(state):
    raise KeyError("secret")


def pays_once(state):
    once("now", time.time, idempotent=True)
    once("secret", lambda: None)


@pytest.mark.parametrize(
    ("nodes", "text"),
    [([asks_to_pay, ToolNode([paying(receipt="Paid.")])], "Paid."), ([pays_once], DEFAULT)],
)
def test_a_graph_gives_receipts(open_chat, nodes, text):
    chat = open_chat(Agent.from_graph(graph_of(*nodes, fails), name="flow", description="Pays."))
    with pytest.raises(KeyError):
        chat.send("Pay")
    assert receipts(chat) == [("done", text)]
    assert "secret" not in repr(chat.view())


@pytest.mark.parametrize(("last", "expected"), [(None, "done"), (KeyError(), "checking")])
def test_a_tool_speaks_for_the_effects_inside_it(open_chat, last, expected):
    @tool(receipt="Paid.")
    def pay(cents: int):
        once("debit", lambda: None)
        interrupt("Which card?")
        if last:
            raise last

    chat = open_chat(clerk(PAY, "Done.", pay=pay))
    chat.send("Pay")
    assert receipts(chat) == [("done", DEFAULT)]
    chat.resume("Mine")
    assert [status for status, _ in receipts(chat)] == [expected]


def test_a_tool_that_ends_the_turn_has_its_receipt():
    chat = clerk(PAY, pay=paying(EndTurn("Bye."), receipt=worded)).chat()
    chat.send("Pay")
    assert receipts(chat) == [("done", "We paid 9 cents (Bye.).")]


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [(None, None, DEFAULT), ("Booked.", None, "Booked."), (None, "Paid.", "Paid.")],
)
def test_a_call_inside_another_adds_no_default_receipt(outer, inner, expected):
    flow = graph_of(asks_to_pay, ToolNode([paying(receipt=inner)]))

    @tool(receipt=outer)
    def book():
        flow.invoke({"messages": []})

    chat = clerk(call("book"), "Done.", pay=book).chat()
    chat.send("Book")
    assert receipts(chat) == [("done", expected)]


def test_a_call_that_another_process_runs_is_not_being_checked(fresh):
    seen = []

    @tool(receipt="Paid.")
    def pay(cents: int):
        seen.append(receipts(elsewhere))

    agent = clerk(PAY, "Done.", pay=pay)
    elsewhere = agent.chat("t", fresh())
    agent.chat("t", fresh()).send("Pay")
    assert (seen, receipts(elsewhere)) == ([[]], [("done", "Paid.")])


@pytest.mark.parametrize(
    ("receipt", "text"), [("Paid.", "Paid."), (worded, CHECKED), (None, CHECKED)]
)
def test_a_call_that_is_settled_as_done_says_so(open_chat, receipt, text):
    chat = open_chat(clerk(PAY, "Hm.", pay=paying(TimeoutError(), receipt=receipt)))
    seq = chat.send("Pay").seq
    assert "Paid." not in repr((chat.view(), chat.events()))
    chat.settle(chat.open_calls()[0].id, took_effect=True)
    assert receipts(chat) == [("done", text)]
    assert [event.text for event in chat.events(after=seq)] == [text]


@pytest.mark.parametrize("stopped_by", ["the tool", "its check"])
def test_an_approved_call_that_is_not_carried_out_says_so(stopped_by):
    verdicts = iter([None, "Too late." if stopped_by == "its check" else None])
    pay = paying(ToolError("Card closed."), approval=True, check=lambda ctx, args: next(verdicts))
    chat = clerk(PAY, ModelError("Down."), pay=pay).chat()
    chat.send("Pay me")
    with pytest.raises(ModelError):
        chat.resume(Approve(), role="operator")
    assert statuses(chat)[-3:] == ["approved", "not_done", "failed"]


def test_a_yes_that_is_followed_by_a_no_gives_no_receipt():
    pay = paying(approval=True, approvals=2)
    chat = clerk(PAY, "No.", pay=pay).chat()
    chat.send("Pay me")
    chat.resume(Approve({"cents": 5}), actor="ann", role="operator")
    chat.resume(Reject(), actor="bob", role="operator")
    assert receipts(chat) == []
