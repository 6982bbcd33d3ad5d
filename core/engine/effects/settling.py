"""Closing an open call with someone's word."""

from __future__ import annotations

from ...data_masks import masked
from ...ends import End
from ...errors import InvalidInputError
from ...journal.effect_records import SETTLED, open_calls
from ..thread import Thread


def settle(thread: Thread, id: str, took_effect: bool, actor: str | None, note: str) -> None:
    """Close the open call `id` with someone's word on whether it took effect."""
    if not isinstance(took_effect, bool) or not isinstance(note, str):
        raise InvalidInputError("took_effect must be True or False, and the note must be text.")
    call = next((each for each in open_calls(thread) if each.id == id), None)
    if call is None:
        raise InvalidInputError(
            f"No open call has the id {id!r}: it was settled, or is mistyped. "
            "Take the ids from open_calls()."
        )
    end = End.DONE if took_effect else End.DECLINED
    content = {"end": end.value, "note": masked(note)}
    for effect in call.attempts:
        append = thread.prepare(
            SETTLED, content, call.tool, effect.key, actor, extra={"settled": True}, ours=True
        )
        append()
