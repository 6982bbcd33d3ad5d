"""Adding the writes of tools, and of `after_delegate`, to a step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...core import BaseMessage, Command, Overwrite, as_mapping, from_pairs
from ..state_keys import HELD_MESSAGES, MESSAGES
from ..team import shared
from ..transcript import conversation_only
from .step import Step


def write(step: Step, update: Any) -> None:
    """Add an update to the step, and let the rest of the step read it. Raise if it does not fit.

    A delegated member has no say in the conversation, so it keeps what it writes to `messages` to
    itself.
    """
    command = conversation_only(Command(update=from_pairs(update)))
    writes = as_mapping(command.update)
    if writes is None:
        step.commands.append(command)
        return
    values = shared.values_after(step.member, step.runtime.graph_calls[-1].plan, step.state, writes)
    if MESSAGES in writes and not step.recipient.reads_conversation:
        _hold_messages(step, writes[MESSAGES])
        command = Command(update={key: writes[key] for key in writes if key != MESSAGES})
    step.commands.append(command)
    step.state = {**step.state, **values}


def write_late(step: Step, update: Mapping[str, Any]) -> None:
    """Make the `Shared` writes of a call whose result came late."""
    if writes := shared.own_keys(step.member, update):
        write(step, writes)


def _hold_messages(step: Step, written: Any) -> None:
    """Keep messages for the transcript, where they must not come between a call and its result."""
    if isinstance(written, Overwrite):
        written = written.value
    messages = [item for item in written if isinstance(item, BaseMessage)]
    held = step.update.get(HELD_MESSAGES) or step.state.get(HELD_MESSAGES) or ()
    step.update[HELD_MESSAGES] = [*held, *messages]
