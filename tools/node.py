"""ToolNode: running a reply's tool calls in a hand-built graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from ..core import (
    END,
    REMOVE_ALL_MESSAGES,
    AIMessage,
    Command,
    InvalidInputError,
    InvalidUpdateError,
    Overwrite,
    RemoveMessage,
    Runtime,
    Send,
    ToolCall,
    ToolMessage,
    as_mapping,
    as_messages,
)
from .approvals import CALL
from .arguments import parse, repeats
from .calls import Host, run_call
from .context import ReadOnly, ToolContext, agent_name
from .errors import ToolError
from .outcomes import NOT_RUN, Outcome, outcome_of
from .tool import Tool, by_name

NOT_TAKEN = "This handoff was not taken: an earlier one in the same reply was."
_INTERRUPTED = Outcome("error", "The tool ran, but the turn was interrupted before its handoff.")


def outputs(runtime: Runtime[Any], agent: str, within: str | None = "") -> list[Any]:
    """The results of the agents of this name that ran `within` those others; None is anywhere."""
    results = (record.content for record in runtime.recorded("result") if record.name == agent)
    return [
        result.get("output", result["text"])
        for result in results
        if "failed" not in result and within in (None, result.get("within", ""))
    ]


def _last_message(state: Any, key: str) -> Any:
    messages = (as_mapping(state) or {}).get(key)
    if not messages:
        raise InvalidInputError(f"The state has no messages under {key!r}. Pass messages_key=.")
    return as_messages(messages[-1:])[0]


def tools_condition(state: Any, messages_key: str = "messages") -> str:
    """A router: to the node "tools" if the last message calls any, and else to END."""
    return "tools" if getattr(_last_message(state, messages_key), "tool_calls", ()) else END


def check_writers(
    runtime: Runtime[Any], requests: Sequence[ToolCall], outcomes: Sequence[Outcome]
) -> None:
    """Each call is a task of its own, so two that write one plain key conflict."""
    writers: dict[str, tuple[str, bool]] = {}
    for request, outcome in zip(requests, outcomes, strict=True):
        command = outcome.command
        if command is None or command.goto or command.graph:  # only one handoff is taken
            continue
        for key, value in (as_mapping(command.update) or {}).items():
            adds = runtime.has_reducer(key) and not isinstance(value, Overwrite)
            if key in writers and not (adds and writers[key][1]):
                raise InvalidUpdateError(
                    f"Calls of {writers[key][0]!r} and {request.name!r} both wrote {key!r} in one "
                    "reply. Give the key a reducer, and write only the change, with no Overwrite:\n"
                    f"    {key}: Annotated[..., operator.add]"
                )
            writers[key] = request.name, adds


def _number(
    runtime: Runtime[Any], tools: Mapping[str, Tool], requests: Sequence[ToolCall]
) -> list[int]:
    """The message may be edited during a pause. A call keeps its number only if it is unchanged."""
    earlier = runtime.recall("tool_calls", "calls")
    known: list[list[str]] = earlier.content if earlier else []
    free, numbers, count = dict(enumerate(known)), [], len(known)
    for request in requests:
        asked = [request.name, request.arguments]
        alike = (n for n, each in free.items() if _is_same(tools, request, *each))
        number = next(chain((n for n in free if free[n] == asked), alike), len(known))
        if free.pop(number, None) is None:
            known.append(asked)
        numbers.append(number)
    if len(known) > count:
        runtime.record("tool_calls", known, key=runtime.key("calls"), now=True)
    for number in free:
        runtime.drop_branch(number)
    return numbers


def _is_same(tools: Mapping[str, Tool], request: ToolCall, name: str, arguments: str) -> bool:
    """An editor may write one call another way, with its defaults spelled out for instance."""
    if name == request.name and (tool := tools.get(name)):
        with suppress(ToolError):
            return repeats(tool, parse(tool, arguments), parse(tool, request.arguments).shown)
    return False


class _GraphHost(Host):
    def __init__(self, tools: Mapping[str, Tool], state: Any) -> None:
        super().__init__(tools)
        self._state = ReadOnly(as_mapping(state) or {})

    def context(self, runtime: Runtime[Any]) -> ToolContext[Any]:
        return ToolContext(
            context=runtime.context,
            shared=self._state,
            thread_id=runtime.thread_id,
            _progress=lambda text: runtime.stream_writer({"type": "progress", "text": text}),
            _outputs=lambda agent: outputs(runtime, agent_name(agent)),
        )


class ToolNode:
    """A node that runs the last message's tool calls concurrently, and answers each of them.

    A tool may return a `Command`. Of those that move control, only the first is taken.
    """

    __native__ = True

    def __init__(
        self, tools: Iterable[Any], *, name: str = "tools", messages_key: str = "messages"
    ) -> None:
        self.name, self.messages_key = name, messages_key
        self.tools = by_name("This ToolNode", tools)

    async def __call__(self, state: Any, runtime: Runtime[Any]) -> list[Command[Any]]:
        message = _last_message(state, self.messages_key)
        if not isinstance(message, AIMessage):
            raise InvalidInputError(
                f"ToolNode runs the calls of an AIMessage, and the last message is a "
                f"{type(message).__name__}. Route to it with tools_condition."
            )
        host, requests = _GraphHost(self.tools, state), message.tool_calls
        works = [partial(run_call, host, each) for each in requests]
        outcomes = await runtime.gather(works, _number(runtime, self.tools, requests))
        check_writers(runtime, requests, outcomes)
        answers, commands, moved = [], [], False
        for request, outcome in zip(requests, outcomes, strict=True):
            if command := outcome.command:
                moves = command.graph or (command.goto and not _only_sends(command.goto))
                if moves and moved:
                    outcome = Outcome("error", NOT_TAKEN)
                else:
                    outcome = take_answer(request, outcome, self.messages_key)
                    commands.append(outcome.command or command)
                moved = moved or bool(moves)
            answers.append(outcome.message(request))
        return [Command(update={self.messages_key: answers}), *commands]

    async def __left_open__(self, state: Any, given: Any, runtime: Runtime[Any]) -> Any:
        """Answer the calls, or no provider would take the messages again."""
        key = self.messages_key
        message, waiting = _open_calls(state.get(key) or [], given.get(key, []))
        if not (message and runtime.has_reducer(key)):
            return []
        requests = message.tool_calls
        works = [_as_left] * len(requests)
        outcomes = await runtime.gather(works, _number(runtime, self.tools, requests))
        answers, commands = [], []
        for request, outcome in zip(requests, outcomes, strict=True):
            outcome = take_answer(request, outcome, key)
            if (command := outcome.command) and (command.goto or command.graph):
                outcome = _INTERRUPTED
            elif command:
                commands.append(command)
            if request.id in waiting:
                answers.append(outcome.message(request))
        return [Command(update={key: answers}), *commands]


async def _as_left(branch: Runtime[Any]) -> Outcome:
    if start := branch.recall("tool_start", CALL):
        return outcome_of(branch, start)
    refused = branch.recall("tool_end", CALL)
    return Outcome.of(refused) if refused else NOT_RUN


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


def take_answer(request: ToolCall, outcome: Outcome, key: str = "messages") -> Outcome:
    """A command's own answer to its call stands in for ours, and beside the other answers."""
    command = outcome.command
    update = dict(as_mapping(command and command.update) or {})
    if command is None or key not in update or isinstance(update[key], Overwrite):
        return outcome
    others = []
    for message in as_messages(update[key]):
        if isinstance(message, ToolMessage) and message.tool_call_id == request.id:
            outcome = Outcome("ok" if message.status == "success" else "error", message.text)
        else:
            others.append(message)
    return replace(outcome, command=replace(command, update=update | {key: others}))


def _only_sends(goto: Any) -> bool:
    return all(
        isinstance(each, Send) for each in (goto if isinstance(goto, list | tuple) else [goto])
    )
