"""The pieces of a model's reply that the agent loop streams to a chat."""

from __future__ import annotations

from dataclasses import dataclass

PRIVATE_TOKENS = "private tokens"
"""The stream mode of a listener that is shown the tokens which a customer is not."""


@dataclass(slots=True)
class Token:
    """One piece of a reply that a model is still writing."""

    kind: str
    """Either "text", "reasoning", or "reset", which takes back the message's text so far."""
    agent: str
    message_id: str
    text: str
    public: bool
    """Whether a customer may see it."""
