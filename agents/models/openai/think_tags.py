"""Reasoning that a server leaves in a reply's text, as a `<think>` block at its start."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from ..http import Piece

_OPEN = "<think>"
_CLOSE = "</think>"


class ThinkTagSplitter:
    """Tells that block from the text. A tag may be split over pieces, so some is held back."""

    def __init__(self) -> None:
        self._held = ""
        self._place: Literal["before", "inside", "after", "text"] = "before"
        """Where the reply has got to. "after" is the white space that follows the block."""
        self._thought: list[str] = []

    def split(self, piece: str) -> list[Piece]:
        """Return the reasoning and the text in the next piece of a reply."""
        if self._place == "text":
            return [("text", piece)]
        return list(self._split_start(piece))

    def _split_start(self, piece: str) -> Iterator[Piece]:
        """Split a piece that comes before the text proper. It may pass through every place."""
        text = self._held + piece
        self._held = ""
        if self._place == "before":
            text = self._look_for_opening(text)
        if self._place == "inside":
            thought, text = self._look_for_closing(text)
            if thought:
                self._thought.append(thought)
                yield "reasoning", thought
        if self._place == "after":
            text = text.lstrip()
            if text:
                self._place = "text"
        if self._place == "text":
            yield "text", text

    def _look_for_opening(self, text: str) -> str:
        """Find out whether the reply starts with the tag, and return what is still to be read."""
        start = text.lstrip()
        if start.startswith(_OPEN):
            self._place = "inside"
            return start.removeprefix(_OPEN)
        if _OPEN.startswith(start):  # it is too early to tell
            self._held = text
            return ""
        self._place = "text"
        return text

    def _look_for_closing(self, text: str) -> tuple[str, str]:
        """Return what is surely inside the block, and what follows its closing tag."""
        thought, closed, rest = text.partition(_CLOSE)
        if closed:
            self._place = "after"
            return thought, rest
        self._held = thought[-len(_CLOSE) :]
        return thought[: -len(_CLOSE)], ""

    def thought(self) -> str:
        """Return what the block held."""
        return "".join(self._thought)

    def rest(self) -> str:
        """Return, at the end of the reply, any text that only looked like the start of a tag."""
        return self._held if self._place == "before" else ""
