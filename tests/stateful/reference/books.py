"""The `Shared` keys, as the writes that they have taken, and the late ones that are still owed."""

from dataclasses import dataclass
from typing import NamedTuple

from ..observations import OPENING_BALANCE, Shared


class Write(NamedTuple):
    """It adds its call to the ledger, and replaces the balance."""

    call: str
    balance: int
    based_on: tuple[str, ...]
    """The ledger when its call began."""
    is_outdated: bool = False
    """Whether it came late, after another call had written the balance. That value then stands."""


@dataclass
class Books:
    writes: tuple[Write, ...] = ()
    owed: tuple[Write, ...] = ()
    """The late writes that no stored step has taken in. The current step may have."""

    def shared(self) -> Shared:
        balances = [write.balance for write in self.writes if not write.is_outdated]
        ledger = tuple(write.call for write in self.writes)
        return Shared(balances[-1] if balances else OPENING_BALANCE, ledger)

    def refusals(self) -> int:
        return sum(write.is_outdated for write in self.writes)

    def take_in_late(self) -> None:
        """Make the late writes part of the current step."""
        for late in self.owed:
            newer = (write for write in self.writes if write.call not in late.based_on)
            is_outdated = any(not write.is_outdated for write in newer)
            self.writes += (late._replace(is_outdated=is_outdated),)

    def keep_late(self) -> None:
        """The step that took them in is stored."""
        self.owed = tuple(late for late in self.owed if late.call not in self.shared().ledger)

    def put_back_late(self) -> None:
        """A model step has not finished, so it is for a later step to make the late writes."""
        owed = {late.call for late in self.owed}
        self.writes = tuple(write for write in self.writes if write.call not in owed)
