"""The side of a simulated chat that writes to the desk. It knows only what a screen shows."""

from __future__ import annotations

import json
import re
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from ...agents import Chat, Model, ModelError, ModelListener, ModelRequest, ShownPause
from ...core import (
    AIMessage,
    AnyMessage,
    Approve,
    HumanMessage,
    Reject,
    SystemMessage,
    Usage,
)
from .cases import Case
from .hooks import Ended, broken
from .trials import Line, Problem, named

END_CHAT = "[END]"
"""What a simulated customer writes to end the chat. Any words beside it are sent first."""
CONFIRM = "[Answer yes or no.]"
"""How the message ends that asks a simulated customer for an approval."""

_INSTRUCTIONS = f"""\
You are a customer, writing in a company's support chat. You are never the assistant.

{{about}}

Write only your next message, in one or two sentences. Tell what you know when you are asked for \
it, and make up nothing. When you have what you came for, or it is clear that you will not get it, \
write only {END_CHAT}"""
_GREETING = "Hello. How can I help you?"
_SILENCE = "[There is no reply.]"
_TRIES = 3
"""How often a model is asked for an answer of the right form."""
_YES_OR_NO = re.compile(r"\W*(yes|no(?! +(?!thank)\w))\b\W*(.*)", re.IGNORECASE | re.DOTALL)
"""A "no" must stand by itself, or "No problem, go ahead" would reject."""


class _Deaf(ModelListener):
    hears = False


class Screen:
    """Follows a chat's view, as the customer's page does."""

    def __init__(self) -> None:
        self.pauses: tuple[ShownPause, ...] = ()
        self._last_message: str | None = None
        self._seen: set[object] = set()

    async def news(self, chat: Chat) -> list[str]:
        """Return the desk's messages and the notes that have appeared since the last look."""
        if self._last_message is None:
            view = await chat.aview()
        else:
            view = await chat.aview(limit=1, including=[self._last_message])
        self.pauses = view.pauses

        notes: dict[str | None, list[tuple[object, str]]] = {}
        for note in view.notes:
            is_asked_already = note.kind == "question" or note.mine
            if not (is_asked_already or note.is_generic):
                notes.setdefault(note.after, []).append(((note.id, note.status), f"[{note.text}]"))
        items = notes.get(None, [])
        for message in view.messages:
            self._last_message = message.id
            if message.role != "user" and message.text:
                items.append((message.id, message.text))
            items += notes.get(message.id, [])
        items += [(pause.id, f"[{pause.prompt}]") for pause in view.pauses if not pause.mine]

        unseen = [text for id, text in items if id not in self._seen]
        self._seen.update(id for id, _ in items)
        return unseen


class Customer:
    """Says a case's opening lines, and then what a model says.

    Attributes:
        usages: What each call of the model used.
    """

    def __init__(self, case: Case, model: Model | None, transcript: list[Line]) -> None:
        self.usages: list[Usage] = []
        self._case = case
        self._model = model
        self._transcript = transcript
        self._lines = deque(case.opening)
        self._messages: list[AnyMessage] = [SystemMessage(_instructions(case))]
        self._unread = [_GREETING]
        self._has_left = False
        self._refusals: Counter[str] = Counter()

    def see(self, text: str) -> None:
        """Take in something that the desk shows."""
        self._transcript.append(Line("desk", text))
        self._unread.append(text)

    async def write(self) -> str | None:
        """Return the next message, or None to end the chat."""
        if self._lines:
            text = self._next_line()
        elif self._model is None or self._has_left:
            return None
        else:
            text = await self._ask(self._model, "a message", self._as_message)
        if not text:
            return None
        self._transcript.append(Line("customer", text))
        return text

    async def answer(self, pause: ShownPause, refusal: str | None) -> Any:
        """Return the answer to a question or an approval. `refusal` is of the last one given."""
        self._refusals[pause.id] += refusal is not None
        if self._model and self._refusals[pause.id] >= _TRIES:
            raise broken("customer", f"No answer of the customer's fit its question. {refusal}")
        self.see(pause.prompt)
        if refusal:
            self._unread.append(f"[{refusal}]")
        hint, read = _form_of(pause)
        if hint:
            self._unread.append(hint)

        if self._lines and read(self._lines[0]) is not None:
            text = self._next_line()
        elif self._model:
            text = await self._ask(self._model, "an answer", read, hint)
        else:
            said = f"The desk asked {pause.prompt!r}, and the case has no line that answers it."
            raise Ended("unanswered", Problem("ending", said))
        self._transcript.append(Line("customer", text))
        return read(text)

    def _as_message(self, text: str) -> str | None:
        may_leave = self._has_left and bool(self._transcript)
        return text if text or may_leave else None

    def _next_line(self) -> str:
        self._catch_up()
        line = self._lines.popleft()
        self._messages.append(AIMessage(line))
        return line

    def _catch_up(self) -> None:
        self._messages.append(HumanMessage("\n\n".join(self._unread) or _SILENCE))
        self._unread = []

    async def _ask(
        self, model: Model, what: str, read: Callable[[str], Any], hint: str = ""
    ) -> str:
        """Return the model's next words, once they are some that `read` can use."""
        for _ in range(_TRIES):
            self._catch_up()
            said = await self._complete(model)
            self._messages.append(AIMessage(said.strip() or "..."))
            self._has_left = END_CHAT in said
            text = said.replace(END_CHAT, "").strip()
            if read(text) is not None:
                return text
            self._unread.append(hint or f"[The desk waits for {what}.]")
        raise broken("customer", f"The customer's model wrote {said!r} in place of {what}.")

    async def _complete(self, model: Model) -> str:
        request = ModelRequest(list(self._messages), agent="customer", task=self._case.goal)
        try:
            reply = await model.complete(request, _Deaf())
            self.usages.append(reply.usage or Usage())
            return reply.text
        except Exception as error:
            if isinstance(error, ModelError) and error.usage:
                self.usages.append(error.usage)
            raise broken("customer", f"The customer's model raised {named(error)}", error) from None


def _instructions(case: Case) -> str:
    about = f"What you want: {case.goal or 'What you ask for in your first messages.'}"
    if case.persona:
        about += f"\nWho you are: {case.persona}"
    return _INSTRUCTIONS.format(about=about)


def _form_of(pause: ShownPause) -> tuple[str, Callable[[str], Any]]:
    """Return what the customer is told of an answer's form, and what reads one or gives None."""
    if pause.kind == "approval":
        return CONFIRM, _as_verdict
    schema = pause.response_schema
    if schema is None:
        return "", _as_text
    if schema.get("type") == "string":
        return f"[Answer with only a text that fits this schema: {json.dumps(schema)}]", _as_text
    return f"[Answer with only JSON that fits this schema: {json.dumps(schema)}]", _as_json


def _as_verdict(text: str) -> Approve | Reject | None:
    match = _YES_OR_NO.match(text)
    if match is None:
        return None
    return Approve() if match[1].lower() == "yes" else Reject(match[2])


def _as_text(text: str) -> str | None:
    return text or None


def _as_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None
