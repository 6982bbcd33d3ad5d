"""Where a thread stands, as its store indexes it."""

NEW = "new"
"""It has no entries but those of its metadata. Such a thread is not listed."""
IDLE = "idle"
UNFINISHED = "unfinished"
PAUSED = "paused"
PAUSED_FOR_OPERATOR = "operator"
"""Paused, and at least one pause is an operator's to answer. Users see it as `PAUSED`."""
ERASED = "erased"
"""It holds nothing since its erasure, not even metadata."""

BY_PUBLIC_NAME = {
    IDLE: (IDLE,),
    UNFINISHED: (UNFINISHED,),
    PAUSED: (PAUSED, PAUSED_FOR_OPERATOR),
    ERASED: (ERASED,),
}
LISTED = (IDLE, UNFINISHED, PAUSED, PAUSED_FOR_OPERATOR, ERASED)
