"""A payment that times out, is asked for again, and ends when the test says so."""

import threading

from server_kit import eventually

from handoffgraph import Agent, ToolError, tool
from handoffgraph.testing import FunctionModel, call


class Bank(Agent):
    """`amounts` are the calls that its model makes."""

    def __init__(self, saver, amounts=(5, 5)):
        super().__init__(model=FunctionModel(self.step))
        self.saver, self.amounts = saver, amounts
        self.release, self.paid = threading.Event(), []

    def step(self, request):
        made = sum(message.role == "tool" for message in request.messages)
        return call("pay", cents=self.amounts[made]) if made < len(self.amounts) else "Done."

    @tool(timeout=0.05)
    def pay(self, cents: int) -> str:
        assert self.release.wait(30)
        if cents < 0:
            raise ToolError("Declined.")
        self.paid.append(cents)
        return f"receipt {cents}"

    def finish(self, calls=1):
        self.release.set()
        eventually(lambda: [e.kind for e in self.saver.audit("t")].count("tool_late") >= calls)
