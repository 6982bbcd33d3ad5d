"""The tools and the model. They follow the scripts, and report all that they see."""

import asyncio
import json
import re
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress

from handoffgraph import (
    AIMessage,
    Command,
    ModelUnavailableError,
    ToolCall,
    ToolContext,
    ToolError,
    ToolMessage,
)
from handoffgraph.testing import ScriptError

from . import observations as seen
from .scripts import (
    Arguments,
    Call,
    Fate,
    Form,
    Mishap,
    Script,
    call_id,
    delegation_id,
    tool_name,
)
from .store import Crash, MortalStore

PATIENCE = 30


class World:
    """What is outside the process, and so survives a crash. Tools get it as their context."""

    def __init__(self, form: Form):
        self.form = form
        self.store = MortalStore()
        self.front = None
        """The chat or graph of the process that is alive."""
        self.events = []
        self.cancel: Future | None = None
        """The cancel that was begun during the current operation."""
        self.hanging: dict[str, Future] = {}
        """For each call that has timed out and still runs, the future of its real fate."""
        self._scripts: dict[str, Script] = {}
        self._calls: dict[str, Call] = {}
        self._mishaps: dict[tuple[str, int], Mishap] = {}
        self._key_names: dict[str, seen.Key] = {}
        self._key_counts = Counter()

    def add_script(self, task: str, script: Script) -> None:
        self._scripts[task] = script
        if script.mishap:
            number, mishap = script.mishap
            self._mishaps[task, number] = mishap
        for number, reply in enumerate(script.replies):
            for position, call in enumerate(reply.calls):
                self._calls[call_id(task, number, position)] = call
            for position, delegation in enumerate(reply.delegations):
                self.add_script(delegation_id(task, number, position), delegation.script)

    def take_events(self) -> list:
        events = self.events
        self.events = []
        return events

    def name_key(self, tool: str, key: str) -> seen.Key:
        if key not in self._key_names:
            self._key_counts[tool] += 1
            self._key_names[key] = seen.Key(tool, self._key_counts[tool])
        return self._key_names[key]

    def end_late(self, call: str, fate: Fate) -> None:
        """End a call that has timed out, and wait until that is stored."""
        self.store.committed.clear()
        self.hanging.pop(call).set_result(fate)
        assert self.store.committed.wait(PATIENCE), "A late result was not stored."

    def wait_for_cancel(self) -> bool:
        """Wait for the cancel that the operation began. Return False if there was none."""
        if self.cancel is None:
            return False
        with suppress(Crash):
            self.cancel.result(PATIENCE)
        self.cancel = None
        return True

    def drop_hanging_calls(self) -> None:
        """End the calls that still run, with no more known of them than at their timeout."""
        while self.hanging:
            _, fate = self.hanging.popitem()
            fate.set_result(None)

    # The model

    async def answer(self, request) -> AIMessage:
        task, number = _position(request.messages)
        mishap = self._mishaps.pop((task, number), None)
        late_call = self._just_timed_out() if mishap is Mishap.LATE_RESULT else None
        view = _parse_view(request.messages[0].text)
        results = _results(request.messages)
        notes = _notes(request.messages)
        self.events.append(seen.ModelCalled(task, number, view, results, notes, mishap, late_call))

        if mishap is Mishap.OUTAGE:
            raise ModelUnavailableError("The model is down.")
        if mishap is Mishap.CANCEL:
            self.cancel = self.front.start_cancel()
            await asyncio.sleep(PATIENCE)
        if late_call:
            await asyncio.to_thread(self.end_late, late_call, Fate.RETURNS)
        return self._reply(request.agent, task, number)

    def _just_timed_out(self) -> str | None:
        """Return a call that timed out in this run. An older one's result waits for its end."""
        calls = (event.call for event in self.events if isinstance(event, seen.ToolRan))
        return next((call for call in calls if call in self.hanging), None)

    def _reply(self, agent: str, task: str, number: int) -> AIMessage:
        replies = self._scripts[task].replies
        if number >= len(replies):
            return AIMessage("Done.")

        calls = []
        for position, call in enumerate(replies[number].calls):
            name = tool_name(self.form, agent, call.kind)
            arguments = json.dumps(call.arguments._asdict())
            calls.append(ToolCall(call_id(task, number, position), name, arguments))
        for position, delegation in enumerate(replies[number].delegations):
            id = delegation_id(task, number, position)
            calls.append(ToolCall(id, f"ask_{delegation.member}", json.dumps({"task": id})))
        return AIMessage("", tool_calls=tuple(calls))

    # The tools

    def begin(self, ctx: ToolContext, arguments: Arguments) -> Fate:
        """Report a call, and change scratch before anything can stop it."""
        call = self._calls[ctx.tool_call_id]
        key = self.name_key(tool_name(self.form, ctx.agent, call.kind), ctx.idempotency_key)
        ran = seen.ToolRan(ctx.tool_call_id, key, arguments, ctx.approved_by, self.view(ctx))
        self.events.append(ran)
        ctx.scratch.calls.append(ctx.tool_call_id)
        return call.fate

    async def hang(self, ctx: ToolContext) -> Fate:
        """Wait until the test gives the call its fate. Like a thread, it cannot be stopped."""
        future = self.hanging[ctx.tool_call_id] = Future()
        waiting = asyncio.wrap_future(future)
        while not waiting.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(waiting)
        if waiting.result() is None:
            raise asyncio.CancelledError
        return waiting.result()

    def end(self, ctx: ToolContext, cents: int, fate: Fate) -> Command:
        if fate is Fate.DECLINES:
            raise ToolError("The card was declined.")
        if fate is Fate.RAISES:
            raise KeyError("email")
        if fate is Fate.LOSES_REPLY:
            raise ConnectionResetError
        if fate is Fate.OUTLASTS_CANCEL:
            self.cancel = self.front.start_cancel()

        receipt = ToolMessage(f"receipt<{ctx.tool_call_id}>", tool_call_id=ctx.tool_call_id)
        update = {"messages": [receipt]}
        if self.form.has_shared:
            update["balance"] = ctx.shared.balance - cents
            update["ledger"] = [ctx.tool_call_id]
        return Command(update=update)

    def view(self, ctx: ToolContext) -> seen.View:
        shared = seen.Shared()
        if self.form.has_shared:
            shared = seen.Shared(ctx.shared.balance, tuple(ctx.shared.ledger))
        return seen.View(shared, tuple(ctx.scratch.calls))


# Reading a request


def _position(messages) -> tuple[str, int]:
    """Return the message or task that the model works on, and how often it has replied to it."""
    replies = 0
    for message in reversed(messages):
        if message.type == "human" and message.origin != "note":
            return message.text, replies
        replies += message.type == "ai"
    raise ScriptError("A request has no message from the user.")


def _parse_view(instructions: str) -> seen.View:
    (balance, ledger), scratch = json.loads(instructions.splitlines()[0])
    return seen.View(seen.Shared(balance, tuple(ledger)), tuple(scratch))


def _results(messages) -> tuple[seen.Result, ...]:
    """Return the tool results, having checked that each call is followed by exactly one."""
    results = []
    waiting = []
    for message in messages:
        if message.type != "tool":
            _require(not waiting, f"The calls {waiting} have no result.")
            waiting = [call.id for call in getattr(message, "tool_calls", ())]
            continue
        _require(message.tool_call_id in waiting, f"No call waits for {message}.")
        waiting.remove(message.tool_call_id)
        is_success = message.status == "success"
        results.append(seen.Result(message.tool_call_id, is_success, _receipt(message)))
    _require(not waiting, f"The calls {waiting} have no result.")
    calls = [result.call for result in results]
    _require(len(set(calls)) == len(calls), f"A call is in the request twice: {calls}.")
    return tuple(results)


def _require(holds: bool, complaint: str) -> None:
    """A ScriptError reaches the test from a delegated member too."""
    if not holds:
        raise ScriptError(complaint)


def _notes(messages) -> tuple[seen.Note, ...]:
    notes = []
    for message in messages:
        if message.type == "human" and message.origin == "note":
            tool = re.search(r"call of (\w+)", message.text)[1]
            notes.append(seen.Note(tool, "took effect" in message.text, _receipt(message)))
    return tuple(notes)


def _receipt(message) -> str | None:
    found = re.search(r"receipt<([\w-]+)>", message.text)
    return found[1] if found else None
