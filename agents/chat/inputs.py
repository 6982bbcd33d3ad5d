"""What a chat is given: a message, or answers to its pauses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ...core import HumanMessage, Image, InvalidInputError, check_label, check_role, new_id

Content = str | Sequence[str | Image]
IfPaused = Literal["raise", "queue", "cancel"]
Role = Literal["user", "operator"]


@dataclass
class ChatInput:
    """One call of `Chat.send` or `Chat.resume`, as data that can wait or travel.

    Make one with `from_message` or `from_answers`, which check it. One with an `id` takes effect
    once, however often it is delivered.

    Attributes:
        message: The user's message. If it is None, the input resumes a turn.
        answers: The answers to resume with, as `Chat.resume` takes them.
        id: What a repeat of this input is known by. For a message, it is the `message_id`.
        actor: Who the journal says gave it.
        if_paused: What a message does on a paused chat, as in `Chat.send`.
        role: The role of whoever answers, as in `Chat.resume`.
    """

    message: HumanMessage | None = None
    answers: Any = None
    id: str | None = None
    actor: str | None = None
    if_paused: IfPaused = "raise"
    role: Role = "user"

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
            content: Text, or a list of texts and images.
            message_id: An id that makes it safe to deliver again.
            if_paused: `"raise"`, `"queue"` or `"cancel"`.
            actor: Who the journal says sent it.

        Raises:
            InvalidInputError: The message is empty, or another argument cannot be used.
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
        cls, answers: Any, actor: str | None = None, role: Role = "user", id: str | None = None
    ) -> ChatInput:
        """Return the input of a call of `Chat.resume`.

        Args:
            answers: Answers by the ids of their requests, or None to continue a turn.
            actor: Who the journal says answered.
            role: `"user"` or `"operator"`.
            id: An id that makes it safe to deliver again. A repeat continues the turn, or returns
                its reply, where a second `Chat.resume` would raise UnknownInterruptError.

        Raises:
            InvalidInputError: The actor, the role or the id cannot be used.
        """
        if actor is not None:
            check_label("The actor", actor)
        check_role(role)
        if id is not None:
            check_label("The id", id)
        return cls(answers=answers, id=id, actor=actor, role=role)


def _user_message(content: Any) -> HumanMessage:
    message = HumanMessage(content, id=new_id())
    if not message.text.strip() and all(isinstance(part, str) for part in message.content):
        raise InvalidInputError("The message is empty. Send some text, or an Image.")
    return message
