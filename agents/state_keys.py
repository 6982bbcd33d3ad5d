"""The keys of an agent's state.

The values here are stored names. Journals hold them, so they never change, whatever the code calls
them.
"""

from __future__ import annotations

from typing import Final

MESSAGES: Final = "messages"
"""The public conversation."""
OUTPUT: Final = "output"
"""The answer of an agent that runs in a user's graph."""
TRANSCRIPT: Final = "traffic"
"""The agent's private messages, and its marks of how far it has read the conversation."""
SCRATCH: Final = "scratch"
"""The agent's `Scratch`."""
WINDOW: Final = "window"
"""Which part of a long transcript the model is sent."""
READ_ASSIGNMENTS: Final = "briefed"
"""The ids of the current assignments that the transcript already holds."""
TOOL_HANDOFFS: Final = "handed"
"""The handoffs that tools asked for, by call id, while their reply waits for delegations."""
NOTIFIED_UP_TO: Final = "_heard"
"""The `seq` of the last late result or settlement that the agent has been through."""
HELD_MESSAGES: Final = "_asides"
"""What a delegated member's tools wrote to `messages`, until its calls are answered."""
STARTER: Final = "_starter"
"""Of a team of peers, the one that began the thread. It holds it until the first transfer."""

_ASSIGNMENT_PREFIX: Final = "brief_"
_RESERVED: Final = frozenset(
    {
        MESSAGES,
        OUTPUT,
        TRANSCRIPT,
        SCRATCH,
        WINDOW,
        READ_ASSIGNMENTS,
        TOOL_HANDOFFS,
        NOTIFIED_UP_TO,
        HELD_MESSAGES,
        STARTER,
    }
)


def assignment_key(level: int) -> str:
    """Return the key that holds the assignment of an agent at this level of a team."""
    return f"{_ASSIGNMENT_PREFIX}{level}"


def is_reserved(key: str) -> bool:
    """Return whether the agent loop uses this key, so that no `Shared` may declare it."""
    return key in _RESERVED or key.startswith(_ASSIGNMENT_PREFIX)
