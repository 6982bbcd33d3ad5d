"""Which of the commands that a reply's tools returned are taken, and which parts of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ...core import Command, Send, TaskRuntime, as_mapping
from ..calls.outcomes import NOT_TAKEN, Outcome, recorded_outcome


def with_one_handoff(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Return the outcomes, with an error in place of each handoff after the first."""
    kept = []
    has_handoff = False
    for outcome in outcomes:
        if outcome.command is None or not _is_handoff(outcome.command):
            kept.append(outcome)
        elif has_handoff:
            kept.append(Outcome("error", NOT_TAKEN))
        else:
            kept.append(outcome)
            has_handoff = True
    return kept


def writes_of_removed_calls(
    runtime: TaskRuntime, numbers: Sequence[int], messages_key: str
) -> list[Command[Any]]:
    """Return the writes of those of these calls that had finished, which no message asks for."""
    commands: list[Command[Any]] = []
    for number in numbers:
        outcome = recorded_outcome(runtime.numbered(number))
        if outcome and outcome.command and not _is_handoff(outcome.command):
            commands.append(Command(update=_update_without(outcome.command, messages_key)))
    return commands


def without_writes(command: Command[Any]) -> Command[Any]:
    """Return what `writes_of_removed_calls` has not taken of a command."""
    return command if _is_handoff(command) else Command(goto=command.goto)


def without_handoff(command: Command[Any], messages_key: str) -> Command[Any]:
    """Return a command without its `goto`, and without the messages that go along with that."""
    if not (command.goto or command.graph):
        return command
    return Command(graph=command.graph, update=_update_without(command, messages_key))


def _is_handoff(command: Command[Any]) -> bool:
    """Whether a command moves control. `Send`s only add tasks."""
    if command.graph:
        return True
    if not command.goto:
        return False
    targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    return not all(isinstance(target, Send) for target in targets)


def _update_without(command: Command[Any], left_out: str) -> dict[str, Any]:
    update = as_mapping(command.update) or {}
    return {key: value for key, value in update.items() if key != left_out}
