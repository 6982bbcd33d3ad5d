"""What must happen to one chat of the desk. Time is in whole seconds."""

from dataclasses import dataclass, field
from typing import NamedTuple

STAFF = "staff"
"""In a message, in place of orders: transfer to staff."""


class Rule(NamedTuple):
    """What must end a tool's pause, and within how many seconds."""

    approver: str
    approvals: int
    seconds: int | None


RULES = {
    "refund": Rule("finance", 2, 100),
    "credit": Rule("operator", 1, 40),
    "confirm": Rule("user", 1, None),
    "parcel": Rule("signal", 1, 70),
}


class Order(NamedTuple):
    """One call that a message asks for. No two have the same label."""

    tool: str
    label: str
    cents: int = 100


class Message(NamedTuple):
    text: str
    orders: tuple[Order, ...] | str


class Pause(NamedTuple):
    order: Order
    deadline: int | None
    approved_by: tuple[str, ...] = ()


class Paid(NamedTuple):
    cents: int
    given: tuple
    """Who approved it, or the value of its signal."""


class Refused(Exception):
    """The operation raises the error of this name, and changes nothing."""


@dataclass
class Desk:
    now: int = 0
    pauses: dict[str, Pause] = field(default_factory=dict)
    queue: list[Message] = field(default_factory=list)
    kept_signals: list[str] = field(default_factory=list)
    desk: str | None = None
    """Which staff hold the chat."""
    holder: str | None = None
    awaits_staff: bool = False
    """Whether the latest turn went to staff, who have said nothing since."""
    paid: dict[str, Paid] = field(default_factory=dict)
    expired: set[str] = field(default_factory=set)
    said: list[str] = field(default_factory=list)
    """The customer's messages whose turns have begun."""
    to_model: set[str] = field(default_factory=set)
    """Those of them that a model has answered."""
    said_by_staff: list[str] = field(default_factory=list)
    situations: list[str] = field(default_factory=list)

    def due(self) -> list[str]:
        late = (p for p in self.pauses.values() if p.deadline and p.deadline <= self.now)
        return [pause.order.label for pause in late]

    def owes_a_turn(self) -> bool:
        return bool(self.queue or self.awaits_staff) and not (self.pauses or self.desk)

    # What is done to the chat

    def send(self, message: Message, if_paused: str) -> None:
        if if_paused == "cancel":
            self._expire()
            self.pauses.clear()
        else:
            self.tick()
        self.queue.append(message)
        self._take_queue()

    def answer(self, label: str, actor: str, role: str, verdict: str | int) -> None:
        """`verdict` is "yes", "no", or the cents of an edit."""
        pause = self.pauses[label]
        rule = RULES[pause.order.tool]
        may_stand_in = (rule.approver, role) == ("user", "operator")
        if rule.approver == "signal" or not (role == rule.approver or may_stand_in):
            raise Refused("NotAllowedError")
        if label in self.due():
            raise Refused("RequestExpiredError")
        if isinstance(verdict, int) and verdict != pause.order.cents:
            self.situations.append(f"an edit after {len(pause.approved_by)} yeses")
            pause = Pause(pause.order._replace(cents=verdict), pause.deadline)
        if verdict != "no" and actor in pause.approved_by:
            raise Refused("NotAllowedError")

        pause = pause._replace(approved_by=(*pause.approved_by, actor))
        self.pauses[label] = pause
        if verdict == "no":
            del self.pauses[label]
        elif len(pause.approved_by) == rule.approvals:
            self._pay(label, pause.approved_by)
        self._expire()
        self._take_queue()

    def signal(self, value: str) -> None:
        has_expired = self._expire()
        self.kept_signals.append(value)
        if self._give_signal() or has_expired:
            self._take_queue()

    def signal_and_cancel(self, value: str) -> None:
        self._expire()
        self.kept_signals.append(value)
        self.cancel()

    def tick(self) -> None:
        if self._expire():
            self._take_queue()

    def cancel(self) -> None:
        self.pauses.clear()

    def take_over(self, actor: str) -> None:
        if self.pauses:
            self.situations.append("a takeover of a paused turn")
        self.pauses.clear()
        self.desk = self.desk or "operator"
        self.holder = actor
        self._take_queue()

    def say(self, text: str, actor: str) -> None:
        self.said_by_staff.append(text)
        self.awaits_staff = False
        if self.desk:
            self.holder = self.holder or actor

    def hand_back(self) -> None:
        if not self.desk:
            raise Refused("InvalidInputError")
        self.desk = None
        self.holder = None

    # What follows from it

    def _expire(self) -> bool:
        due = self.due()
        for label in due:
            pause = self.pauses.pop(label)
            self.expired.add(label)
            self.situations.append(f"{pause.order.tool} expires, {len(pause.approved_by)} yeses")
        return bool(due)

    def _pay(self, label: str, given: tuple) -> None:
        order = self.pauses.pop(label).order
        self.paid[label] = Paid(order.cents, given)
        self.situations.append(f"{order.tool} is paid")

    def _give_signal(self) -> bool:
        waits = [label for label, pause in self.pauses.items() if pause.order.tool == "parcel"]
        if not (waits and self.kept_signals):
            return False
        self._pay(waits[0], (self.kept_signals.pop(0),))
        return True

    def _take_queue(self) -> None:
        while self.queue and not self.pauses:
            self._begin(self.queue.pop(0))

    def _begin(self, message: Message) -> None:
        self.said.append(message.text)
        self.awaits_staff = bool(self.desk) or message.orders == STAFF
        if self.desk:
            self.situations.append("a message to staff")
            return
        self.to_model.add(message.text)
        if message.orders == STAFF:
            self.desk = "billing"
            self.situations.append("a transfer to staff")
            return
        for order in message.orders:
            seconds = RULES[order.tool].seconds
            self.pauses[order.label] = Pause(order, seconds and self.now + seconds)
        if self._give_signal():
            self.situations.append("a signal that came first")
