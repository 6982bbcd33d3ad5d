"""The kinds of entry that a chat records, and those of the engine's that it reads.

They are stored names, and never change.
"""

from typing import Final

from .. import records

MESSAGE: Final = records.MESSAGE
QUEUED: Final = records.QUEUED
REPLY: Final = "reply"
"""A turn ended or paused, with this `status`. Its `name` is the agent that spoke last."""
ANSWERED: Final = "answered"
"""The answers of the input with this key were stored, so a repeat of it must not give them."""
OWN_WORDS: Final = "own_words"
"""The user gave this answer to the request with this key, and so may be shown it again."""
WOKEN: Final = "woken"
"""An input ended a pause by a signal or a deadline, and a repeat goes on. Its key: kind and id."""
ABANDONED: Final = "abandoned"
"""A host gave an input up after an `error`: its `message`, and whether its turn had `begun`."""

PAUSE: Final = "pause"
"""The engine's: a task waits for an answer. Its key is the request's id."""
ANSWER: Final = "answer"
"""The engine's: the pause with this key was answered."""
WITHDRAW: Final = "withdraw"
"""The engine's: the pause with this key is no longer reached by its task."""
