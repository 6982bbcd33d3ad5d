"""One suite for the memory, SQLite and PostgreSQL stores."""

import asyncio
import json
import logging
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest

import handoffgraph as hg
from handoffgraph.testing import FunctionModel, ScriptedModel, call, say


class State(TypedDict):
    log: Annotated[list[str], operator.add]


def echo(state):
    return {"log": [hg.interrupt("Sure?") if state["log"][-1] == "ask" else "ok"]}


def graph(saver, node=echo):
    return hg.StateGraph(State).add_node("node", node).add_edge(hg.START, "node").compile(saver)


def on(thread_id, **metadata):
    return {"configurable": {"thread_id": thread_id}, "metadata": metadata}


def send(saver, thread_id, text="hi", **metadata):
    return graph(saver).invoke({"log": [text]}, on(thread_id, **metadata))


def ids(found):
    return [each.thread_id for each in found]


def test_two_savers_read_what_the_other_appended(fresh, run):
    first, second = fresh(), fresh()
    for saver, text in [(first, "a"), (second, "b"), (first, "c")]:
        state = run(graph(saver), {"log": [text]}, on("t"))
    assert state == {"log": ["a", "ok", "b", "ok", "c", "ok"]}
    events = second.audit("t")
    assert [event.seq for event in events] == list(range(1, first.thread("t").entries + 1))
    assert second.verify("t") == events[-1].hash
    assert (first.audit("other"), first.thread("other")) == ([], None)


def test_a_held_thread_is_busy_and_others_are_not(fresh):
    saver, inside, leave = fresh(busy_timeout=0.05), threading.Event(), threading.Event()

    def hold(state):
        inside.set()
        leave.wait(20)

    with ThreadPoolExecutor() as pool:
        held = pool.submit(graph(saver, hold).invoke, {"log": ["held"]}, on("t"))
        assert inside.wait(20)
        with pytest.raises(hg.ThreadBusyError, match="busy_timeout"):
            send(saver, "t", "refused")
        send(saver, "other")
        leave.set()
        held.result()
    assert send(saver, "t") == {"log": ["held", "hi", "ok"]}


def test_metadata_merges_and_is_matched_by_type(fresh):
    saver = fresh()
    send(saver, "t", n=1, tags={"b": [None], "a": "\0\ud800'%?"}, plan="free")
    send(saver, "t", plan="paid")
    tags = {"a": "\0\ud800'%?", "b": [None]}
    assert fresh().thread("t").metadata == {"n": 1, "tags": tags, "plan": "paid"}
    assert ids(saver.threads({"tags": tags, "n": 1})) == ["t"]
    for miss in ({"n": "1"}, {"n": True}, {"plan": "free"}, {"n": 1, "other": None}):
        assert saver.threads(miss) == []


def test_threads_and_pauses_are_filtered_and_paged(fresh):
    saver, names = fresh(), ["B", "Z", "_", "a", "a b", "é", "\uffff", "😀"]
    for n, name in reversed(list(enumerate(names))):
        send(saver, name, "ask" if n < 6 else "hi", odd=n % 2, all=True)
    assert ids(saver.threads()) == names
    assert ids(saver.threads(after="Z", limit=3)) == names[2:5]
    assert ids(saver.threads({"odd": 1}, after="a", limit=2)) == ["é", "😀"]
    assert ids(fresh().pending(after="B", limit=2)) == ["Z", "_"]
    graph(saver).invoke(hg.Command(resume="yes"), on("Z"))
    assert [(r.thread_id, r.value) for r in saver.pending({"odd": 1})] == [
        ("a", "Sure?"),
        ("é", "Sure?"),
    ]
    assert ids(saver.threads(limit=10**30)) == names


@pytest.mark.parametrize(
    "options", [{"limit": 0}, {"limit": "5"}, {"where": "acme"}, {"where": {"a": {1}}}]
)
def test_a_bad_listing_is_refused(options):
    with pytest.raises(hg.InvalidInputError):
        hg.InMemorySaver().threads(**options)


def test_a_keyed_chain_is_changed_only_with_its_key(fresh):
    saver = fresh(audit_key="right")
    send(saver, "t")
    head = saver.verify("t")
    for other in (fresh(), fresh(audit_key="wrong")):
        for act in (other.verify, other.erase, lambda name, other=other: send(other, name)):
            with pytest.raises(hg.AuditError, match="audit_key"):
                act("t")
    assert saver.verify("t") == head
    saver.erase("t")
    assert saver.verify("t", head) != head


@pytest.mark.parametrize("key", [None, b"key"])
def test_an_export_verifies_offline_and_has_no_content(fresh, key):
    saver = fresh(audit_key=key)
    send(saver, "t", "MARKER", who="MARKER")
    early, kept = saver.export("t"), saver.verify("t")
    send(saver, "t")
    export = saver.export("t")
    assert "MARKER" not in export
    assert hg.verify_export(export, kept, audit_key=key) == saver.verify("t")
    with pytest.raises(hg.AuditError, match="cut off"):
        hg.verify_export(early, saver.verify("t"), audit_key=key)
    with pytest.raises(hg.AuditError):
        hg.verify_export(export, audit_key="wrong")
    for bad in (export[:-9], "[]", json.dumps(json.loads(export) | {"count": 1e999})):
        with pytest.raises(hg.InvalidInputError, match="not a whole export"):
            hg.verify_export(bad)


def test_erase_empties_one_thread_for_every_saver(fresh):
    saver, warm = fresh(), fresh()
    send(warm, "t", "ask", who="ann")
    send(warm, "kept", who="bob")
    head = saver.verify("t")
    saver.erase("t", actor="privacy")
    assert graph(warm).get_state(on("t")).values.get("log", []) == []
    events = warm.audit("t", content=True)
    assert [event.content for event in events] == [None] * len(events)
    assert (events[-1].kind, events[-1].actor) == ("erase", "privacy")
    assert (warm.pending(), warm.thread("t").metadata) == ([], {})
    assert hg.verify_export(warm.export("t"), head) == warm.verify("t", head)
    assert send(warm, "t", "new") == {"log": ["new", "ok"]}
    saver.erase("t")
    saver.verify("t", head)
    assert ids(saver.threads()) == ["kept", "t"]
    assert graph(fresh()).get_state(on("kept")).values == {"log": ["hi", "ok"]}


def test_any_text_is_a_thread_id_or_is_refused_by_name(fresh):
    saver = fresh()
    wide = "".join(chr(0x10000 + n * 7919 % 0xF0000) for n in range(512))
    names = ["'; DROP TABLE hg_threads; --", "%s ? %", "../x", " ", "a\n", "1", "01", "A", wide]
    for name in names:
        send(saver, name, name, **{wide[-128:]: "v"})
    cold = graph(fresh())
    assert [cold.get_state(on(name)).values["log"][0] for name in names] == names
    for name in ("a\0b", "\ud800", "x" * 513):
        with pytest.raises(hg.InvalidInputError, match="thread id"):
            send(saver, name)
    assert ids(saver.threads()) == sorted(names)


def test_nuls_and_lone_surrogates_come_back(fresh):
    text = "a\0b \udc00 \ud83d\ude00 \\u0000"
    send(fresh(), "t", text)
    assert graph(fresh()).get_state(on("t")).values["log"][0] == text
    fresh().verify("t")


class Clerk(hg.Agent):
    @hg.tool
    def look(self, ctx):
        return len(ctx.context["token"])

    @hg.tool(approval=True)
    def pay(self, ctx):
        return "paid"


def desk(*steps):
    model = ScriptedModel(*steps)
    return hg.Supervisor(name="desk", agents=(Clerk,), handoffs=("clerk",), model=model)


def test_an_odd_tool_name_from_a_model_breaks_no_store(fresh):
    team = desk(call("a\0b"), call("\ud800"), say("Sorry."))
    assert team.chat("t", fresh()).send("Hi").text == "Sorry."
    fresh().verify("t")


def test_a_secret_in_context_is_in_no_store_log_or_export(fresh, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    saver = fresh()
    team = desk(call("transfer_to_clerk"), call("look"), call("pay"), say("Done."))
    chat = team.chat("t", saver, {"token": "s3cret-token"})
    chat.send("Refund it")
    chat.resume({saver.pending()[0].id: hg.Approve()}, role="operator")
    stored = repr([saver.store.read("t", 0), saver.threads()])
    logs = repr([vars(record) for record in caplog.records])
    assert "Done." in stored and "handoffgraph" in logs
    files = repr([path.read_bytes() for path in tmp_path.iterdir()])
    assert "s3cret" not in stored + logs + files + saver.export("t")


def test_erase_calls_off_a_run_that_waits_for_the_thread(fresh):
    saver, entered = fresh(), asyncio.Event()
    eraser = fresh() if saver.store.blocking else saver  # memory has only its own saver's leases

    async def model(request):
        entered.set()
        await asyncio.Event().wait()

    chat = hg.Agent(model=FunctionModel(model)).chat("t", saver, metadata={"who": "ann"})

    async def main():
        first = asyncio.create_task(chat.asend("first"))
        await entered.wait()
        # Which of them gets the thread only after the erasure is a matter of chance.
        others = [asyncio.create_task(chat.asend("secret")) for _ in range(4)]
        await asyncio.sleep(0.01)
        await asyncio.to_thread(eraser.erase, "t")
        return await asyncio.wait_for(asyncio.gather(first, *others, return_exceptions=True), 10)

    assert set(map(type, asyncio.run(main()))) == {hg.RunCancelledError}
    assert (chat.history(), saver.thread("t").metadata) == ([], {})


def test_a_run_that_waited_still_stores_its_metadata(fresh):
    saver, agent = fresh(), hg.Agent(model=FunctionModel(lambda r: asyncio.sleep(0.02, "ok")))

    async def main():
        await asyncio.gather(*(agent.chat("t", saver, metadata={k: 1}).asend("Hi") for k in "ab"))

    asyncio.run(main())
    assert saver.thread("t").metadata == {"a": 1, "b": 1}
