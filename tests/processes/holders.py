"""What the other processes of the sharing tests run. They signal through files in `folder`."""

import os
import signal
import time

from handoffgraph import Agent, HandoffgraphError, ToolContext, open_saver, tool
from handoffgraph.testing import FunctionModel, call, say


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline, f"{path.name} never appeared."
        time.sleep(0.01)


def step(request):
    last = request.messages[-1]
    if last.role == "tool":
        return say(last.text)
    if last.text.startswith("freeze"):
        time.sleep(0.3)  # between commits: after the turn's first, before the lease's renewal
        os.kill(os.getpid(), signal.SIGSTOP)
    return call("pay") if last.text.endswith("pay") else say(f"Heard {last.text}")


class Clerk(Agent):
    """Echoes, or pays."""

    @tool
    def pay(self, ctx: ToolContext) -> str:
        """Pay, once the test lets it."""
        (ctx.context / "started").touch()
        wait_for(ctx.context / "go")
        with (ctx.context / "paid").open("a") as file:
            file.write("paid\n")
        return "Paid."


def open_chat(saver, folder):
    return Clerk(model=FunctionModel(step)).chat("shared", saver, folder)


def send(database, folder, messages, barrier=None):
    """Leave the last reply, or the name of the error, in the file `outcome`."""
    with open_saver(database) as saver:
        chat = open_chat(saver, folder)
        if barrier:
            barrier.wait(60)
        try:
            for message in messages:
                outcome = chat.send(message, message_id=message).text
        except HandoffgraphError as error:
            outcome = type(error).__name__
    with (folder / "outcome").open("a") as file:
        file.write(f"{outcome}\n")
