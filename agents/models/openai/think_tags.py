"""Reasoning that a server leaves in a reply's text, as a `<think>` block at its start."""

from __future__ import annotations

from collections.abc import Iterator

from ..http import Piece

_OPEN, _CLOSE = "<think>", "</think>"


class Thinking:
    """Tells that block from the text. A tag may be split over pieces, so some is held back."""

    def __init__(self) -> None:
        self._held = ""
        self._place = "before"
        self._thought: list[str] = []

    def split(self, piece: str) -> list[Piece]:
        """Return the reasoning and the text in the next piece of a reply."""
        return [("text", piece)] if self._place == "text" else list(self._split_start(piece))

    def _split_start(self, piece: str) -> Iterator[Piece]:
        text, self._held = self._held + piece, ""
        if self._place == "before":
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._place, text = "inside", start.removeprefix(_OPEN)
            elif _OPEN.startswith(start):
                self._held = text
                return
            else:
                self._place = "text"
        if self._place == "inside":
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self._place = "after"
            else:
                thought, self._held = thought[: -len(_CLOSE)], thought[-len(_CLOSE) :]
            if thought:
                self._thought.append(thought)
                yield "reasoning", thought
        if self._place == "after" and (text := text.lstrip()):
            self._place = "text"
        if self._place == "text":
            yield "text", text

    def thought(self) -> str:
        """What the block held."""
        return "".join(self._thought)

    def rest(self) -> str:
        """At the end of the reply, text that only looked like the start of a tag."""
        return self._held if self._place == "before" else ""
