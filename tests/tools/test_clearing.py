"""Whose yes a call needs, as a table."""

import pytest

from handoffgraph.tools.approvals.rules import Ask, Doubt, Facts, Yes, clear

RUNS = None
OPERATOR = Ask("operator", repeat=False)
USER = Ask("user", repeat=False)
REPEAT = Ask("operator", repeat=True)

SAME = Doubt(is_same=True, is_unknown=True, began=10, since=11)
SAME_FAILED = SAME._replace(is_unknown=False)
SAME_SAFE = SAME._replace(is_repeatable=True)
OTHER = SAME._replace(is_same=False)
OTHER_FAILED = OTHER._replace(is_unknown=False)
OTHER_LATER = OTHER._replace(began=20, since=21)

BY_OPERATOR = Yes("operator", asked_at=30)
BY_USER = Yes("user", asked_at=30)
FOR_REPEAT = Yes("operator", for_repeat=True, asked_at=30)

TABLE = {
    "nothing to ask": (Facts(), RUNS),
    "an operator's approval": (Facts("operator"), OPERATOR),
    "an operator's approval, given": (Facts("operator", given=(BY_OPERATOR,)), RUNS),
    "the user's approval": (Facts("user"), USER),
    "the user's approval, given": (Facts("user", given=(BY_USER,)), RUNS),
    "a rule tightened after the user's yes": (Facts("operator", given=(BY_USER,)), OPERATOR),
    "a rule loosened after an operator's yes": (Facts("user", given=(BY_OPERATOR,)), RUNS),
    "the same as an unknown call": (Facts(doubts=(SAME,)), REPEAT),
    "the same as a failed call": (Facts(doubts=(SAME_FAILED,)), REPEAT),
    "other than an unknown call": (Facts(doubts=(OTHER,)), REPEAT),
    "other than a failed call": (Facts(doubts=(OTHER_FAILED,)), RUNS),
    "a failed call's unique values": (
        Facts(doubts=(OTHER_FAILED._replace(is_rival=True),)),
        REPEAT,
    ),
    "idempotent, the same": (Facts(idempotent=True, doubts=(SAME_SAFE,)), RUNS),
    "idempotent, other": (Facts(idempotent=True, doubts=(OTHER,)), REPEAT),
    "idempotent, after an effect inside": (Facts(idempotent=True, doubts=(SAME,)), REPEAT),
    "idempotent no longer": (Facts(doubts=(SAME_SAFE,)), REPEAT),
    "idempotent, cut off beside another": (Facts(None, True, (SAME_SAFE, OTHER)), RUNS),
    "idempotent, reworded since": (Facts(None, True, (SAME_SAFE, OTHER_LATER)), REPEAT),
    "idempotent, the same, with an approval": (Facts("operator", True, (SAME_SAFE,)), OPERATOR),
    "a repeat, allowed": (Facts(doubts=(SAME,), given=(FOR_REPEAT,)), RUNS),
    "a repeat's yes is also the approval": (
        Facts("operator", False, (OTHER,), (FOR_REPEAT,)),
        RUNS,
    ),
    "an approval is no yes to a repeat": (
        Facts("operator", False, (SAME,), (BY_OPERATOR,)),
        REPEAT,
    ),
    "opened after the request": (
        Facts(None, False, (SAME._replace(since=31),), (FOR_REPEAT,)),
        REPEAT,
    ),
    "the user had confirmed the same": (Facts("user", False, (SAME,), (FOR_REPEAT,)), RUNS),
    "the user has not confirmed another": (Facts("user", False, (OTHER,), (FOR_REPEAT,)), USER),
    "both have said yes": (Facts("user", False, (OTHER,), (FOR_REPEAT, BY_USER)), RUNS),
}


@pytest.mark.parametrize(("facts", "ask"), TABLE.values(), ids=TABLE)
def test_whom_a_call_asks(facts, ask):
    assert clear(facts) == ask
