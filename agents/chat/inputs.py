"""What a chat is given: a message, answers to its pauses, a signal, or a tick."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ...core import (
    HumanMessage,
    InvalidInputError,
    Part,
    Roles,
    check_label,
    check_role,
    check_signal,
    check_total_size,
    masked,
    new_id,
)

Content = str | Sequence[str | Part]
IfPaused = Literal["raise", "queue", "cancel"]


@dataclass
class ChatInput:
    """One call of `Chat.send`, `resume`, `signal` or `tick`, as data that can wait or travel.

    Make one with `from_message`, `from_answers`, `from_signal` or `for_tick`, which check it. One
    with an `id` takes effect once, however often it is delivered.

    Attributes:
        message: The user's message, if it is one.
        answers: The answers to resume with, as `Chat.resume` takes them.
        id: What a repeat of this input is known by. For a message, it is the `message_id`.
        actor: Who the journal says gave it.
        if_paused: What a message does on a paused chat, as in `Chat.send`.
        role: The role or the roles of whoever answers, as in `Chat.resume`.
        seen: How far whoever answers has read, as in `Chat.resume`.
        signal: The name of the signal, if it is one.
        value: The signal's value.
        tick: Whether it only fires what is due.
    """

    message: HumanMessage | None = None
    answers: Any = None
    id: str | None = None
    actor: str | None = None
    if_paused: IfPaused = "raise"
    role: Roles = "user"
    seen: int | None = None
    signal: str | None = None
    value: Any = None
    tick: bool = False

    @property
    def kind(self) -> Literal["message", "answers", "signal", "tick"]:
        """Which call it stands for. An input that only continues a turn counts as answers."""
        if self.message:
            return "message"
        if self.signal is not None:
            return "signal"
        return "tick" if self.tick else "answers"

    @property
    def has_answers(self) -> bool:
        """Whether it answers any request. With None or an empty dict, it only continues a turn."""
        return self.answers is not None and self.answers != {}

    def masked(self) -> ChatInput:
        """Return it as the masks in force leave it. The ids of requests stay as they are."""
        if isinstance(self.answers, Mapping):
            # If it is one answer and not several by id, a key may say what its value is.
            answers = dict(zip(self.answers, masked(dict(self.answers)).values(), strict=True))
        else:
            answers = masked(self.answers)
        return replace(
            self, message=masked(self.message), answers=answers, value=masked(self.value)
        )

    @classmethod
    def from_message(
        cls,
        content: Content,
        message_id: str | None = None,
        if_paused: IfPaused = "raise",
        actor: str | None = None,
    ) -> ChatInput:
        """Return the input of a call of `Chat.send`.

        Args:
            content: Text, or a list of texts, images and files.
            message_id: An id that makes it safe to deliver again.
            if_paused: `"raise"`, `"queue"` or `"cancel"`.
            actor: Who the journal says sent it.

        Raises:
            InvalidInputError: The message is empty or too large, or another argument is unusable.
        """
        if if_paused not in ("raise", "queue", "cancel"):
            raise InvalidInputError(
                f'if_paused is {if_paused!r}. Use "raise", "queue" or "cancel".'
            )
        if message_id is not None:
            check_label("The message_id", message_id)
        message = _user_message(content)
        if actor is not None:
            check_label("The actor", actor)
        return cls(message, id=message_id, actor=actor, if_paused=if_paused)

    @classmethod
    def from_answers(
        cls,
        answers: Any,
        actor: str | None = None,
        role: Roles = "user",
        id: str | None = None,
        seen: int | None = None,
    ) -> ChatInput:
        """Return the input of a call of `Chat.resume`.

        Args:
            answers: Answers by the ids of their requests, or None to continue a turn.
            actor: Who the journal says answered.
            role: The role of whoever answers, or all their roles.
            id: An id that makes it safe to deliver again. A repeat continues the turn, or returns
                its reply, where a second `Chat.resume` would raise UnknownInterruptError.
            seen: The `seq` up to which whoever answers has read the chat.

        Raises:
            InvalidInputError: An argument other than the answers cannot be used.
        """
        if actor is not None:
            check_label("The actor", actor)
        role = check_role(role)
        if seen is not None and type(seen) is not int:
            raise InvalidInputError(f"seen is {seen!r}. Give the seq of a view, as an int.")
        if id is not None:
            check_label("The id", id)
        return cls(answers=answers, id=id, actor=actor, role=role, seen=seen)

    @classmethod
    def from_signal(
        cls, name: str, value: Any = True, actor: str | None = None, signal_id: str | None = None
    ) -> ChatInput:
        """Return the input of a call of `Chat.signal`.

        Args:
            name: The name that `wait_for` is given.
            value: What `wait_for` returns.
            actor: Who the journal says sent it.
            signal_id: An id that makes it safe to deliver again.

        Raises:
            InvalidInputError: The value is None, or another argument cannot be used.
        """
        check_signal(name, value, signal_id)
        if actor is not None:
            check_label("The actor", actor)
        return cls(signal=name, value=value, actor=actor, id=signal_id)

    @classmethod
    def for_tick(cls, id: str | None = None) -> ChatInput:
        """Return the input of a call of `Chat.tick`.

        Args:
            id: An id by which a repeat continues the turn that it woke, or returns its reply.

        Raises:
            InvalidInputError: The id cannot be used.
        """
        if id is not None:
            check_label("The id", id)
        return cls(tick=True, id=id)


def _user_message(content: Any) -> HumanMessage:
    message = HumanMessage(content, id=new_id())
    if not message.text.strip() and all(isinstance(part, str) for part in message.content):
        raise InvalidInputError("The message is empty. Send some text, an Image or a File.")
    if type(message.content) is not str:
        check_total_size(message.parts)
    return message
