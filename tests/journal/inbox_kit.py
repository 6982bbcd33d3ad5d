"""Threads that wait for each sort of thing, and ways to make their holders die or stall."""

import datetime as dt
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import handoffgraph as hg
from handoffgraph.testing import ScriptedModel, call

HOUR = dt.timedelta(hours=1)


def refund_tool(**options):
    def refund(order: int) -> str:
        """Refund an order."""
        return "Refunded."

    return hg.tool(refund, **options)


def chat_on(saver, thread_id, *steps, tools=(), metadata=None, name="desk"):
    agent = hg.Agent(name=name, model=ScriptedModel(*steps), tools=tools)
    return agent.chat(thread_id, saver, metadata=metadata)


def paused(saver, thread_id, approver="operator", metadata=None, name="desk", **options):
    """Return a chat whose refund waits for an approval."""
    tools = (refund_tool(approval=True, approver=approver, **options),)
    steps = (call("refund", order=17), "Done.")
    chat = chat_on(saver, thread_id, *steps, tools=tools, metadata=metadata, name=name)
    assert chat.send("Refund me").status == "paused"
    return chat


def failed(saver, thread_id, metadata=None):
    """Return a chat whose model has failed once."""
    chat = chat_on(saver, thread_id, RuntimeError("down"), "Hello.", metadata=metadata)
    with pytest.raises(RuntimeError):
        chat.send("Hi")
    return chat


def paying(saver, thread_id, pay, metadata=None):
    """Return a chat whose next turn calls `pay`, as a tool."""
    tool = hg.tool(pay, name="pay", description="Pay.")
    return chat_on(saver, thread_id, call("pay"), "Sorry.", "Hi.", tools=(tool,), metadata=metadata)


def timed_out(saver, thread_id, metadata=None):
    """Return a chat whose turn has ended, and left a call open."""

    def pay():
        raise TimeoutError

    chat = paying(saver, thread_id, pay, metadata)
    chat.send("Pay")
    return chat


def run_out(saver):
    """Let every lease in a database run out."""
    if saver.store.blocking:
        saver.store.atomically(lambda store: store.write("UPDATE hg_threads SET expires = 0"))


def crashed(saver, thread_id, metadata=None):
    """Leave a thread as a process does that dies inside a payment."""

    def refuse(*_):
        raise hg.StoreError("The process is dead.")

    with pytest.MonkeyPatch.context() as patch:
        chat = paying(
            saver, thread_id, lambda: patch.setattr(saver.store, "transact", refuse), metadata
        )
        with pytest.raises(hg.StoreError):
            chat.send("Pay")
    run_out(saver)


@contextmanager
def inside_a_payment(saver, thread_id):
    """Keep a turn in the middle of a payment. It must then end well."""
    began, may_end = threading.Event(), threading.Event()

    def pay():
        began.set()
        assert may_end.wait(60)

    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(paying(saver, thread_id, pay).send, "Pay")
        try:
            assert began.wait(60)
            yield
        finally:
            may_end.set()
        assert turn.result().status == "done"


def kinds(items):
    return [(item.thread_id, item.kind) for item in items]
