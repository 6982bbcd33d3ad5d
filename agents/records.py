"""The kinds of entry that agents record in the journal, and typed questions about them.

The kinds, and the fields of their content, are stored names and never change. Unless its kind says
otherwise, an entry's `name` is the agent that recorded it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple

from ..core import Citation, HumanMessage, Record, ThreadReader, Usage, public_citations
from .memo import common_length

MODEL_CALL: Final = "model_call"
"""A call to a model: `model`, `seconds`, `usage`, `message` or `error`, and its `request`.

With a `purpose`, it was not for the agent's reply. One that `ctx.ask` made has the purpose `ASK`,
and is keyed so that a later attempt finds it. It is marked if `before_turn` made it, and is
`withheld` if its request and its reply held what a guard took out.
"""
NO_TURN: Final = "no_turn"
"""The field that marks a call of `before_turn` whose message got no turn. No turn counts it."""
ASK: Final = "ask"
"""The `purpose` of a model call that a guardrail or a tool made."""
MODEL_RETRY: Final = "model_retry"
"""An attempt at a model call that failed with `error`, and was followed by another."""
OFFERED: Final = "offered"
"""The names of the tools in a request, keyed by its reply's id, where they need enforcing."""
REVISED: Final = "revised"
"""The `calls` of a reply as `after_model` left them, if it changed them, keyed by its id."""
PARTS_REFUSED: Final = "parts_refused"
"""A request was refused, perhaps for these `parts`, by digest. `prompt` is its message or task.

It was surely for them if the error `named` them.
"""
SAID: Final = "said"
"""Public `text` beside a reply's tool calls, with its `message_id` and whether it `streamed`."""
PARTIAL: Final = "partial"
"""The public `text` of the message `message_id`, as far as it had streamed when it was stopped."""
PROGRESS: Final = "progress"
"""A `text` for users to see while the agent works on `task`."""
DELEGATE: Final = "delegate"
"""A `task` given to the member `name`, `from` its supervisor. Its key is the delegation's id."""
TRANSFER: Final = "transfer"
"""A handoff to the agent `name`: `from`, `reason`, and the `asker` that waits for an answer."""
THEN_USED: Final = "then_used"
"""The `then` whose call has this `name` and idempotency key has had its transfer."""
REFUSAL: Final = "refusal"
"""A delegation or a transfer that was not made: its `request`, and the `text` for the model.

`tools` records a late write that it refuses under this kind too, with other fields.
"""
RESULT: Final = "result"
"""An agent's answer or failure, keyed by its delegation's id if it has one. See `Result`."""
SCRATCH: Final = "scratch"
"""An agent's changed `scratch`. One that a tool call saved is keyed by the id of its reply."""
LIMIT: Final = "limit"
"""The limit `name` was reached. See `LimitReached`."""
STOPPED: Final = "stopped"
"""The agent that held the conversation stopped at a limit, for this `reason`."""
MESSAGE: Final = "message"
"""A chat's turn begins with the user's `message`. Its key is the `message_id`, if it had one.

With `staff`, it went to the people who held the chat, and no agent ran. If `before_turn`
changed or refused it, `guarded` says `by` which guards or at what `limit`, and has its `outline`.
With a `refusal`, which is what the user is told, the `message` is only a stand-in.
"""
QUEUED: Final = "queued"
"""A `message` waits for its turn, under the key that its `MESSAGE` entry will have.

It is `behind` if it has no `message_id`, and waits only for other queued messages. It has
passed `before_turn`, and keeps the `refusal` and the `entries` that its turn is to record.
"""
FROM_USER: Final = (QUEUED, MESSAGE)
"""The kinds that hold a message of the user's."""
TURNED_AWAY: Final = "turned_away"
"""`before_turn` refused the turn's message, and told the user a `text` with a `message_id`.

If a limit stopped it, there is only the `reason`.
"""
SCREENED: Final = "screened"
"""In a graph, `before_turn` has seen the message with this key: its `message` and any `refusal`."""
STAFF: Final = "staff"
"""The desk `name` holds the chat: `holder`, `reason` and `answered`. It is unsettled meanwhile.

The first of a hold has `from` if an agent transferred. Each later one has `since`.
"""
STAFF_SAID: Final = "staff_said"
"""Staff told the user a `text`, whose `message_id` is also the entry's key."""
HANDED_BACK: Final = "handed_back"
"""Staff gave the chat to the agent `name`, with a private `message`. It settles `STAFF`.

With `unanswered`, the user still waits for a reply. With `ahead_of`, agents read the `message`
before the unanswered `MESSAGE` which has this `seq`.
"""
TAKEN_BACK: Final = "taken_back"
"""The agents begin to answer the latest turn, which staff handed back without a word."""

_THEN: Final = ":then"

INNER: Final = "inner"
"""The field that marks an entry of an agent outside the chat's team, such as one in a tool."""


@dataclass(slots=True)
class Result:
    """How an agent's turn or task ended."""

    agent: str
    text: str
    output: Any
    """Its typed output, or None."""
    author: str | None
    """The member whose answer it forwarded, or None if the words are its own."""
    failed: bool
    """Whether it has no answer, or none of the type that it should have."""
    ended: bool
    """Whether an `EndTurn` ended a delegated task, so that no model wrote the text."""
    citations: tuple[Citation, ...]


class LimitReached(NamedTuple):
    """A limit that stopped a turn or a task."""

    reason: str
    owner: str
    """The agent whose `limits` it is among."""
    ends_turn: bool
    """Whether it bounds a chat's whole turn."""


def read_result(record: Record) -> Result:
    """Return what a `RESULT` entry says."""
    content = record.content
    return Result(
        agent=record.name,
        text=content["text"],
        output=content.get("output"),
        author=content.get("author"),
        failed="failed" in content,
        ended="ended" in content,
        citations=citations_in(content),
    )


def citation_fields(citations: tuple[Citation, ...]) -> dict[str, Any]:
    """Return the fields of an entry for a message's citations, which are none if it has none.

    A customer may see those under `citations`, and not the `private_citations`.
    """
    public = public_citations(citations)
    private = tuple(each for each in citations if each not in public)
    fields = {"citations": public, "private_citations": private}
    return {name: value for name, value in fields.items() if value}


def citations_in(content: dict[str, Any]) -> tuple[Citation, ...]:
    """Return all the citations in an entry's `citation_fields`."""
    return (*content.get("citations", ()), *content.get("private_citations", ()))


def then_id(call_id: str) -> str:
    """Return the id of the call of a `then`, from that of the model's call which led to it."""
    return f"{call_id}{_THEN}"


def is_then(start: Record) -> bool:
    """Return whether a tool call's start is that of a handoff's `then`."""
    return start.name.startswith("transfer_to_") and start.get("call", "").endswith(_THEN)


def read_limit(record: Record) -> LimitReached:
    """Return what a `LIMIT` entry says."""
    content = record.content
    return LimitReached(content["reason"], content["owner"], content["turn"])


def usage_of(model_call: Record) -> Usage:
    """Return what a `MODEL_CALL` used. One that was cut off is billed for more than was said."""
    usage = reported_usage(model_call)
    return replace(usage, cost=None) if model_call.has("cut_off") else usage


def reported_usage(model_call: Record) -> Usage:
    """Return what a `MODEL_CALL` used, as far as its provider said.

    A reply that came with no usage has an unknown cost. A failure with none counts as free.
    """
    usage: Usage | None = model_call.get("usage")
    if usage is not None:
        return usage
    return Usage(cost=0.0) if model_call.has("error") else Usage()


def sender_of(record: Record) -> str:
    """Return the agent that made a `TRANSFER` or a `DELEGATE`."""
    sender: str = record.part("from")
    return sender


def is_inner(record: Record) -> bool:
    """Return whether an agent outside the chat's own team recorded this, so users never see it."""
    return record.has(INNER)


def is_to_staff(message: Record) -> bool:
    """Return whether a `MESSAGE` went to staff, and not to an agent."""
    return message.has("staff")


def was_refused(message: Record) -> bool:
    """Return whether `before_turn` refused a `MESSAGE`, which is then only a stand-in."""
    return message.has("refusal")


def outline(sent: HumanMessage, kept: HumanMessage | None) -> dict[str, Any]:
    """Return what a repeat is known by, of a message that guards made `kept` of, or refused.

    That is its length, and how much of it was left alone: at its start, at its end, and of its
    images and files. A digest would give away a password to anyone who tries them all.
    """
    if kept is None:
        return {"length": len(sent.text)}
    start = common_length(sent.text, kept.text)
    end = common_length(sent.text[::-1], kept.text[::-1])
    parts = sum(part in kept.parts for part in sent.parts)
    return {"length": len(sent.text), "unchanged": [start, end, parts]}


def may_be_of(sent: Record, message: HumanMessage) -> bool:
    """Return whether a stored or queued message's entry may be this message's."""
    stored: HumanMessage = sent.part("message")
    if guarded := sent.get("guarded"):
        found = outline(message, None if was_refused(sent) else stored)
        return all(guarded[field] == value for field, value in found.items())
    return stored.content == message.content


def has_written_since(thread: ThreadReader, seq: int) -> bool:
    """Return whether the user has sent a message since an entry."""
    return any(next(thread.latest(kind, after=seq), None) for kind in FROM_USER)


def shown_id(message: Record) -> str:
    """Return the id under which a view shows a `MESSAGE`: its sender's, or else its own."""
    return str(message.key or message.part("message").id)


def moves_conversation(transfer: Record) -> bool:
    """Return whether a `TRANSFER` changed who talks to the user, and not who has a task."""
    return not transfer.get("asker") and not is_inner(transfer)
