"""A cancel stops what came before it, and no message that is sent while it waits."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from handoffgraph import Agent, RunCancelledError, open_saver, tool
from handoffgraph.testing import FunctionModel, call, say


@pytest.mark.parametrize("savers", ["aaa", "abb", "aba", "abc"])
def test_a_message_sent_after_a_cancel_is_answered(database, savers):
    began, released = threading.Event(), threading.Event()

    @tool
    def pay():
        began.set()
        released.wait(10)

    def reply(request):
        if request.messages[-1].text == "Pay":
            return call("pay")
        time.sleep(0.4)  # long enough for a cancel that came second to stop it
        return say("Answered.")

    agent = Agent(model=FunctionModel(reply), tools=(pay,))
    with ExitStack() as stack:
        opened = {name: stack.enter_context(open_saver(database)) for name in set(savers)}
        first, cancelling, following = (agent.chat("t", opened[name]) for name in savers)
        pool = stack.enter_context(ThreadPoolExecutor())
        stopped = pool.submit(first.send, "Pay")
        assert began.wait(10)
        cancelled = pool.submit(cancelling.cancel)
        time.sleep(0.5)
        answered = pool.submit(following.send, "And now?")
        time.sleep(0.3)
        released.set()
        with pytest.raises(RunCancelledError):
            stopped.result()
        assert (cancelled.result(), answered.result().text) == (True, "Answered.")
