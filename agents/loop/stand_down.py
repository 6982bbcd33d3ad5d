"""What an agent does in place of calling its model, when it finds that it is not enabled."""

from __future__ import annotations

from ...core import END, effects
from . import transfer
from .delegation_results import describe_calls
from .recipients import SupervisorRecipient
from .step import Commands, Step


def stand_down(step: Step) -> Commands:
    """Give the agent's task, or else the conversation, back to the agent above it.

    That agent is told which tools have run, or it might have their work done again.
    """
    runtime = step.runtime
    runtime.drop_pauses()  # those of its graph or its guardrails, which will not run again
    if isinstance(step.recipient, SupervisorRecipient):
        step.recipient.give_up()
        return step.goto(END)
    team_call = [call for call in runtime.graph_calls if call.tags.get("top")][-1]
    tools_run = describe_calls(effects.all_begun(runtime.thread, team_call.seq))
    return step.goto(END, transfer.give_back(step, f"It cannot go on with this turn. {tools_run}"))
