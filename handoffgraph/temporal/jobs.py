"""A job: one input of a chat, with all that a worker needs to run it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .. import Chat
from ..hosting import ChatInput
from . import inbox


@dataclass(frozen=True)
class Job:
    """What a caller leaves in the inbox for a worker.

    Attributes:
        input: The message, answers, signal or tick. It always has an id, so that a retry is safe.
        metadata: The `metadata` that the caller's chat was opened with.
        shared: The `shared` that the caller's chat was opened with.
        channel: Where the caller listens for the relay, or None if there is no caller.
        stream: The `depth` and `detail` of the caller's stream, or None if it wants no events.
    """

    input: ChatInput
    metadata: dict[str, Any]
    shared: dict[str, Any]
    channel: str | None
    stream: tuple[int, bool] | None

    def encode(self, chat: Chat) -> bytes:
        """Return the job as the inbox stores it. The keys are stored names."""
        stored = {
            "order": vars(self.input),
            "metadata": self.metadata,
            "shared": self.shared,
            "channel": self.channel,
            "stream": list(self.stream) if self.stream else None,
        }
        return inbox.encode(stored, chat)

    @classmethod
    def decode(cls, encoded: bytes, chat: Chat, *, lenient: bool = False) -> Job:
        """Return the job that `encode` stored. With `lenient`, an unknown class is read as data."""
        stored = inbox.decode(encoded, chat, lenient=lenient)
        return cls(
            input=ChatInput(**stored["order"]),
            metadata=stored["metadata"],
            shared=stored["shared"],
            channel=stored["channel"],
            stream=tuple(stored["stream"]) if stored["stream"] else None,
        )
