"""Where a thread stands, as its store indexes it."""

NEW = "new"
"""It has no entries but those of its metadata. Such a thread is not listed."""
IDLE = "idle"
STAFF = "staff"
"""It has no task left, and staff hold it."""
FAILED = "failed"
"""It has tasks left or owes a turn, with no pause and no holder. Users see it as `UNFINISHED`."""
STOPPED = "stopped"
"""It rests at a breakpoint. Users see it as `UNFINISHED`."""
PAUSED = "paused"
PAUSED_FOR_OPERATOR = "operator"
"""Paused, and at least one pause is for an operator or another role. Users see it as `PAUSED`."""
ERASED = "erased"
"""It holds nothing since its erasure, not even metadata."""

UNFINISHED = "unfinished"
"""It has tasks left or owes a turn, no pause waits, and its holder has more to commit."""
HELD = {FAILED: UNFINISHED, PAUSED: "paused_held", PAUSED_FOR_OPERATOR: "operator_held"}
"""What each status with tasks left is until the holder's last commit.

Few threads have one of these at any time, so those whose holder has died are quick to find.
"""
LET_GO = {held: status for status, held in HELD.items()}

FOR_OPERATOR = (PAUSED_FOR_OPERATOR, HELD[PAUSED_FOR_OPERATOR])
BY_PUBLIC_NAME = {
    IDLE: (IDLE,),
    UNFINISHED: (UNFINISHED, FAILED, STOPPED),
    PAUSED: (PAUSED, HELD[PAUSED], *FOR_OPERATOR),
    STAFF: (STAFF,),
    ERASED: (ERASED,),
}
PUBLIC_NAME = {each: name for name, stored in BY_PUBLIC_NAME.items() for each in stored}
LISTED = tuple(PUBLIC_NAME)
