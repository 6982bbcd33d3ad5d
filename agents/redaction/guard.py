"""The guard `Redact`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ...core import AnyMessage, GraphDefinitionError, HumanMessage, Mask, ToolMessage, rewrite_texts
from ..models import ModelRequest
from .kinds import KINDS
from .texts import Texts

T = TypeVar("T")
Pattern = str | re.Pattern[str]

_MOST_CLEAN = 100_000
"""How many messages a guard remembers as having nothing to mask."""


class Redact(Mask):
    """A guard that keeps card numbers and the like out of the store, models, spans and logs.

    It replaces them with marks, such as `[card ending 4242]`, where they enter a chat: in what
    people send, and in what tools return, raise and write. One on any agent covers its whole team.
    It cannot read images or PDFs.

    Args:
        *kinds: Any of `"card"`, `"cvv"`, `"email"`, `"iban"`, `"phone"` and `"ssn"`.
        patterns: Your own kinds: a regular expression for each name. A match becomes `[name]`. If
            it has a group named `secret`, only that does.
        keep: Regular expressions for what must stay, such as your own ids or addresses.

    Raises:
        GraphDefinitionError: A kind is unknown, a pattern is malformed, or there is neither.
    """

    def __init__(
        self,
        *kinds: str,
        patterns: Mapping[str, Pattern] | None = None,
        keep: Pattern | Iterable[Pattern] = (),
    ) -> None:
        _check_kinds(kinds, patterns)
        own = {name: _compiled(pattern) for name, pattern in (patterns or {}).items()}
        kept = [keep] if isinstance(keep, str | re.Pattern) else keep
        self._names = (*kinds, *own)
        self._clean: set[int] = set()
        self._texts = Texts(kinds, own, [_compiled(pattern) for pattern in kept])

    def __repr__(self) -> str:
        return f"Redact({', '.join(map(repr, self._names))})"

    def mask(self, value: T) -> T:
        """Return a value with marks in place of what this finds. The value itself is not changed.

        Args:
            value: Text, or anything that a journal can hold, such as a dict, a model or a message.
                A number that is found becomes text.
        """
        masked: T = rewrite_texts(value, self._texts.mask)
        return masked

    def has_bare_mark(self, value: object) -> bool:
        """Return whether a mark stands in a value for a number or an address, and not in prose."""
        return rewrite_texts(value, self._texts.without_bare_mark) is not value

    def before_model(self, ctx: Any, request: ModelRequest) -> ModelRequest | None:
        """Mask the words of users and tools that were stored without this guard.

        They may be older than it is, or come from the state of a graph around the agent.
        """
        messages = [self._as_sent(each) if _is_given(each) else each for each in request.messages]
        if all(new is old for new, old in zip(messages, request.messages, strict=True)):
            return None
        return replace(request, messages=messages)

    def _as_sent(self, message: AnyMessage) -> AnyMessage:
        """Mask a message, unless it was found clean for an earlier request."""
        content = hash(message.content)
        if content in self._clean:
            return message
        masked = self.mask(message)
        if masked is message:
            if len(self._clean) >= _MOST_CLEAN:
                self._clean.clear()
            self._clean.add(content)
        return masked


def _is_given(message: Any) -> bool:
    """Return whether a message is a user's or a tool's, and not a model's or the author's."""
    if isinstance(message, HumanMessage):
        return message.origin == "user"
    return isinstance(message, ToolMessage)


def _check_kinds(kinds: tuple[Any, ...], patterns: Any) -> None:
    known = ", ".join(map(repr, KINDS))
    if not (kinds or patterns):
        raise GraphDefinitionError(f'Say what to redact, as in Redact("card"). It knows {known}.')
    for kind in kinds:
        if not isinstance(kind, str) or kind not in KINDS:
            raise GraphDefinitionError(
                f"Redact has no kind {kind!r}. Give any of {known}, each as an argument. "
                'For one of your own, pass patterns={"name": r"..."}.'
            )
    is_named = isinstance(patterns, Mapping) and all(isinstance(name, str) for name in patterns)
    if patterns is not None and not is_named:
        raise GraphDefinitionError('Redact takes its patterns by name: patterns={"name": r"..."}.')


def _compiled(pattern: Any) -> re.Pattern[str]:
    text = pattern.pattern if isinstance(pattern, re.Pattern) else pattern
    if not isinstance(text, str):
        raise GraphDefinitionError(f"A pattern of Redact is a regular expression, not {text!r}.")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise GraphDefinitionError(f"Redact cannot use the pattern {text!r}: {error}.") from None
