"""ToolNode: running a reply's tool calls in a hand-built graph."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from ..core import (
    END,
    REMOVE_ALL_MESSAGES,
    AIMessage,
    Closing,
    Command,
    InvalidInputError,
    InvalidUpdateError,
    Overwrite,
    RemoveMessage,
    Send,
    TaskRuntime,
    ToolCall,
    ToolMessage,
    as_mapping,
    as_messages,
)
from .arguments import parse, repeats
from .calls.batch import check_writers, run_calls
from .calls.host import Host
from .calls.late_writes import FIRST, TurnWrites
from .calls.outcomes import NOT_HANDED, NOT_KEPT, NOT_RUN, Outcome, outcome_of, take_answer
from .calls.run import CALL, ended
from .context import ReadOnly, ToolContext
from .errors import ToolError
from .outputs import outputs
from .records import TOOL
from .tool import Tool, by_name

NOT_TAKEN = "This handoff was not taken: an earlier one in the same reply was."
_NO_RESULT = Outcome("unknown", "The turn was interrupted before this call had a result.")


def _last_message(state: Any, key: str) -> Any:
    messages = (as_mapping(state) or {}).get(key)
    if not messages:
        raise InvalidInputError(f"The state has no messages under {key!r}. Pass messages_key=.")
    return as_messages(messages[-1:])[0]


def tools_condition(state: Any, messages_key: str = "messages") -> str:
    """A router: to the node "tools" if the last message calls any, and else to END."""
    return "tools" if getattr(_last_message(state, messages_key), "tool_calls", ()) else END


def _known_calls(runtime: TaskRuntime) -> list[list[str]]:
    """Return the name and the arguments of each call that this task has had, by its number."""
    earlier = runtime.recall("tool_calls", "calls")
    return earlier.content if earlier else []


def _match(
    tools: Mapping[str, Tool], requests: Sequence[ToolCall], known: list[list[str]]
) -> list[int]:
    """Return each call's number, adding new calls to `known`.

    The message may be edited during a pause. A call keeps its number only if it is unchanged.
    """
    free, numbers = dict(enumerate(known)), []
    for request in requests:
        asked = [request.name, request.arguments]
        alike = (n for n, each in free.items() if _is_same(tools, request, *each))
        number = next(chain((n for n in free if free[n] == asked), alike), len(known))
        if free.pop(number, None) is None:
            known.append(asked)
        numbers.append(number)
    return numbers


def _is_same(tools: Mapping[str, Tool], request: ToolCall, name: str, arguments: str) -> bool:
    """An editor may write one call another way, with its defaults spelled out for instance."""
    if name == request.name and (tool := tools.get(name)):
        with suppress(ToolError):
            return repeats(tool, parse(tool, arguments), parse(tool, request.arguments).shown)
    return False


class _GraphHost(Host):
    def __init__(self, node: ToolNode, state: Any, runtime: TaskRuntime) -> None:
        super().__init__(node.tools)
        self._runtime, self.messages_key = runtime, node.messages_key
        self.late: dict[str, list[Command[Any]]] = {}
        """Late results' writes, by the call that they come before."""
        self._state = dict(as_mapping(state) or {})

    def context(self, runtime: TaskRuntime, tool: Tool) -> ToolContext[Any]:
        runtime.seen = self._state
        return ToolContext(
            context=runtime.context,
            shared=ReadOnly(self._state),
            thread_id=runtime.thread_id,
            _progress=lambda text: runtime.stream_writer({"type": "progress", "text": text}),
            _outputs=partial(outputs, runtime),
        )

    def took_turn(self, request: ToolCall, outcome: Outcome) -> None:
        command = take_answer(request, outcome, self.messages_key).command
        if command and not command.graph:
            self._see(command.update)

    def write_late(self, call_id: str, update: dict[str, Any]) -> None:
        update.pop(self.messages_key, None)  # its call has been answered
        if not self._runtime.fits(update):
            raise InvalidUpdateError(f"The state refuses a late write to {sorted(update)}.")
        self._see(update)
        self.late.setdefault(call_id, []).append(Command(update=update))

    def _see(self, update: Any) -> None:
        """Let the calls that follow read an update."""
        plan = self._runtime.calls[-1].plan
        given = as_mapping(update) or {}
        declared = {key: given[key] for key in given if key in plan.keys}
        self._state = plan.preview(self._state, declared)

    def heard(self, tool: str) -> int:
        """No note reaches a graph's model, so it hears in the result of its next call."""
        told = self._runtime.recorded("tool_told", tool)
        return told[-1].content if told else 0

    def told(self, tool: str, seq: int) -> None:
        self._runtime.record("tool_told", seq, name=tool, key=tool)


class ToolNode:
    """A node that runs the last message's tool calls, and answers each of them.

    A tool may return a `Command`. Of those that move control, only the first is taken.
    """

    __native__ = True

    def __init__(
        self, tools: Iterable[Any], *, name: str = "tools", messages_key: str = "messages"
    ) -> None:
        self.name, self.messages_key = name, messages_key
        self.tools = by_name("This ToolNode", tools)

    async def __call__(self, state: Any, runtime: TaskRuntime) -> list[Command[Any]]:
        message = _last_message(state, self.messages_key)
        if not isinstance(message, AIMessage):
            raise InvalidInputError(
                f"ToolNode runs the calls of an AIMessage, and the last message is a "
                f"{type(message).__name__}. Route to it with tools_condition."
            )
        host, requests = _GraphHost(self, state, runtime), distinct_calls(message.tool_calls)
        numbers = self._number(runtime, requests)
        outcomes = await run_calls(host, runtime, requests, numbers)
        check_writers(runtime, requests, outcomes)
        commands = [*host.late.pop(FIRST, ()), *self._taken_out(runtime, numbers)]
        answers, moved = [], False
        for request, outcome in zip(requests, outcomes, strict=True):
            commands += host.late.pop(request.id, ())
            if command := outcome.command:
                if moved and _moves(command):
                    outcome = Outcome("error", NOT_TAKEN)
                else:
                    outcome = take_answer(request, outcome, self.messages_key)
                    commands.append(outcome.command or command)
                moved = moved or _moves(command)
            answers += [outcome.message(each) for each in _copies(request, message.tool_calls)]
        commands += chain.from_iterable(host.late.values())
        return [Command(update={self.messages_key: answers}), *commands]

    def _number(self, runtime: TaskRuntime, requests: Sequence[ToolCall]) -> list[int]:
        """Number the calls, and close the pauses of those that an edit has taken out."""
        known = _known_calls(runtime)
        count = len(known)
        numbers = _match(self.tools, requests, known)
        if len(known) > count:
            runtime.record("tool_calls", known, key=runtime.key("calls"), now=True)
        for number in sorted(set(range(count)).difference(numbers)):
            runtime.numbered(number).drop_pauses()
        return numbers

    def _taken_out(self, runtime: TaskRuntime, numbers: list[int]) -> list[Command[Any]]:
        """Return the writes of calls that had finished when an edit took them out."""
        commands: list[Command[Any]] = []
        for number in sorted(set(range(len(_known_calls(runtime)))).difference(numbers)):
            outcome = ended(runtime.numbered(number))
            if outcome and outcome.command and not _moves(outcome.command):
                commands.append(Command(update=_update_without(outcome.command, self.messages_key)))
        return commands

    async def __close__(self, closing: Closing, runtime: TaskRuntime) -> list[Command[Any]]:
        """Answer the calls, or no provider would take the messages again, and keep their writes."""
        key = self.messages_key
        reply, waiting = _open_calls(closing.state.get(key) or [], closing.coming.get(key, []))
        if closing.input is None:
            asked = list(reply.tool_calls) if reply else []
            outcomes = [(each, self._unreached(runtime, each)) for each in distinct_calls(asked)]
            commands: list[Command[Any]] = []
        else:
            given = (as_mapping(closing.input) or {}).get(key) or []
            asked = [c for last in _messages(given[-1:]) for c in getattr(last, "tool_calls", ())]
            outcomes, commands = self._as_left(runtime, distinct_calls(asked))
        answers = [
            outcome.message(copy, id=runtime.key(runtime.label("answer"))[:16])  # alike each time
            for request, outcome in outcomes
            for copy in _copies(request, asked)
            if request.id in waiting and runtime.has_reducer(key)
        ]
        return [Command(update={key: answers}), *commands] if answers else commands

    def _unreached(self, runtime: TaskRuntime, request: ToolCall) -> Outcome:
        """Answer a call for which this node had no task. Other code may have run it."""
        starts = runtime.recorded(TOOL.start)
        may_have_run = any(start.get("call") == request.id for start in starts)
        return _NO_RESULT if may_have_run or request.name not in self.tools else NOT_RUN

    def _as_left(
        self, runtime: TaskRuntime, requests: list[ToolCall]
    ) -> tuple[list[tuple[ToolCall, Outcome]], list[Command[Any]]]:
        """Return what became of an unfinished task's calls, and the finished ones' writes."""
        numbers = _match(self.tools, requests, _known_calls(runtime))
        outcomes, commands, moved = [], self._taken_out(runtime, numbers), False
        late = TurnWrites(runtime, lambda _, update: commands.append(Command(update=update)))
        for request, number in zip(requests, numbers, strict=True):
            late.replay(request.id)
            effect = runtime.numbered(number).effect(TOOL, CALL)
            outcome = take_answer(request, outcome_of(effect), self.messages_key)
            if command := outcome.command:
                kept = _without_move(command, self.messages_key)
                if moved and _moves(command):
                    outcome = Outcome("error", NOT_TAKEN)
                elif runtime.fits(kept):
                    commands.append(kept)
                    outcome = NOT_HANDED if command.goto or command.graph else outcome
                else:
                    outcome = NOT_KEPT
                moved = moved or _moves(command)
            outcomes.append((request, outcome))
        late.replay()
        return outcomes, commands


def _moves(command: Command[Any]) -> bool:
    """Whether it moves control. `Send`s only add tasks."""
    return bool(command.graph or (command.goto and not _only_sends(command.goto)))


def _without_move(command: Command[Any], key: str) -> Command[Any]:
    """A finished call's writes stand, but not its handoff, nor what it says along with that."""
    if not (command.goto or command.graph):
        return command
    return Command(graph=command.graph, update=_update_without(command, key))


def _update_without(command: Command[Any], key: str) -> dict[str, Any]:
    return {k: v for k, v in (as_mapping(command.update) or {}).items() if k != key}


def _copies(request: ToolCall, requests: Sequence[ToolCall]) -> list[ToolCall]:
    """A call that a message holds twice runs once, but each needs its answer."""
    return [each for each in requests if each is request or _is_copy(each, request)]


def distinct_calls(requests: Iterable[ToolCall]) -> list[ToolCall]:
    """Return the calls without those that repeat another's id, tool and arguments."""
    by_id: dict[str, list[ToolCall]] = {}
    distinct = []
    for request in requests:
        earlier = by_id.setdefault(request.id, [])
        if not any(_is_copy(each, request) for each in earlier):
            earlier.append(request)
            distinct.append(request)
    return distinct


def _is_copy(one: ToolCall, other: ToolCall) -> bool:
    if not one.id or (one.id, one.name) != (other.id, other.name):
        return False
    with suppress(ValueError, RecursionError):
        first, second = (json.loads(each.arguments, parse_float=str) for each in (one, other))
        return bool(first == second)
    return one.arguments == other.arguments


def _open_calls(old: list[Any], new: Any) -> tuple[AIMessage | None, set[str]]:
    """The reply that `old` leaves open, and the ids of its calls that `new` does not answer."""
    if isinstance(new, Overwrite):
        return None, set()
    added = list(_messages(new))
    answered = set()
    for message in _messages(old[::-1]):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage) and not any(_undoes(m, message) for m in added):
            waiting = {call.id for call in message.tool_calls} - answered
            given = {each.tool_call_id for each in added if isinstance(each, ToolMessage)}
            return message if waiting else None, waiting - given
        else:
            break
    return None, set()


def _messages(items: Any) -> Iterator[Any]:
    """Under a reducer of the user's own, a list may hold other things too."""
    for item in items if isinstance(items, list) else [items]:
        with suppress(InvalidInputError):
            yield from as_messages(item)


def _undoes(new: Any, reply: AIMessage) -> bool:
    if isinstance(new, RemoveMessage):
        return new.id in (reply.id, REMOVE_ALL_MESSAGES)
    return bool(
        new.id and new.id == reply.id and getattr(new, "tool_calls", ()) != reply.tool_calls
    )


def _only_sends(goto: Any) -> bool:
    return all(
        isinstance(each, Send) for each in (goto if isinstance(goto, list | tuple) else [goto])
    )
