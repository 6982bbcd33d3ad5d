"""A thread that has its graph's masks in force for as long as it is held."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..data_masks import Mask, masking
from .thread import Thread


class MaskedThread(Thread):
    """A `Thread` for a graph that has masks. The other arguments are those of `Thread`."""

    def __init__(self, own: Sequence[Mask], *args: Any) -> None:
        super().__init__(*args)
        self.masks = tuple(own)
        self._masking = masking(own)

    async def __aenter__(self) -> Thread:
        await super().__aenter__()
        self._masking.__enter__()
        return self

    async def __aexit__(self, *raised: object) -> None:
        self._masking.__exit__(None, None, None)
        await super().__aexit__(*raised)
