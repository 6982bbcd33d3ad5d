"""The airlines' own systems: accounts, flights, bookings and money. All of it is made up."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

_writing = threading.Lock()


@dataclass(frozen=True)
class Airline:
    """A tenant, and what it offers."""

    name: str
    moves_bookings: bool
    sells_bags: bool
    pays_for_delays: bool


@dataclass(frozen=True)
class Flight:
    airline: Airline
    route: str
    leaves: str
    seats: int = 9
    status: Literal["scheduled", "cancelled", "flown"] = "scheduled"
    minutes_late: int = 0


@dataclass(frozen=True)
class Booking:
    owner: str
    flight: str
    fare: Literal["flex", "saver"]
    cents: int
    card: str
    bags: int = 0
    cancelled: bool = False
    compensated: bool = False


class Payment(NamedTuple):
    """Money that moved: to the customer if `cents` is positive, and from them if it is not."""

    booking: str
    cents: int


LARKWING = Airline("Larkwing", moves_bookings=True, sells_bags=False, pays_for_delays=True)
PIPIT = Airline("Pipit", moves_bookings=False, sells_bags=True, pays_for_delays=False)

ACCOUNTS = {"ann": LARKWING, "bo": PIPIT, "cy": LARKWING}
FLIGHTS = {
    "LW10": Flight(LARKWING, "Oslo to Rome", "Monday 08:00"),
    "LW12": Flight(LARKWING, "Oslo to Rome", "Tuesday 08:00"),
    "LW14": Flight(LARKWING, "Oslo to Rome", "Friday 17:00", seats=0),
    "LW20": Flight(LARKWING, "Rome to Oslo", "last Sunday", status="flown", minutes_late=250),
    "LW22": Flight(LARKWING, "Oslo to Riga", "last Friday", status="flown", minutes_late=35),
    "PP30": Flight(PIPIT, "Cork to Lyon", "Monday 06:00"),
    "PP32": Flight(PIPIT, "Cork to Lyon", "Tuesday 06:00"),
    "PP34": Flight(PIPIT, "Lyon to Cork", "Thursday 21:00", status="cancelled"),
    "PP36": Flight(PIPIT, "Cork to Faro", "last Monday", status="flown", minutes_late=300),
}
_TEST_CARD = "4242 4242 4242 4242"
BOOKINGS = {
    "B101": Booking("ann", "LW10", "flex", 42_000, _TEST_CARD),
    "B102": Booking("ann", "LW10", "saver", 18_000, _TEST_CARD),
    "B103": Booking("ann", "LW20", "saver", 21_000, _TEST_CARD),
    "B104": Booking("ann", "LW22", "saver", 9_000, _TEST_CARD),
    "B201": Booking("bo", "PP30", "saver", 4_900, _TEST_CARD),
    "B202": Booking("bo", "PP34", "saver", 5_900, _TEST_CARD),
    "B203": Booking("bo", "PP36", "saver", 6_900, _TEST_CARD),
    "B301": Booking("cy", "LW12", "flex", 45_000, _TEST_CARD),
}


class ConflictError(Exception):
    """A change was refused, and nothing was done."""


@dataclass
class Backend:
    """The run's context. It keeps its books straight, and knows nothing of the desk's policy."""

    bookings: dict[str, Booking] = field(default_factory=BOOKINGS.copy)
    payments: list[Payment] = field(default_factory=list)
    tickets: dict[str, str] = field(default_factory=dict)
    """The customer of each thread that was handed to staff."""
    _done: set[str] = field(default_factory=set)

    def free_seats(self, flight: str) -> int:
        """Return how many more bookings can move to a flight."""
        before = sum(each.flight == flight for each in BOOKINGS.values())
        now = sum(each.flight == flight and not each.cancelled for each in self.bookings.values())
        return FLIGHTS[flight].seats + before - now

    def cancel(self, code: str, refund: int, key: str) -> None:
        def change(booking: Booking) -> Booking:
            return replace(booking, cancelled=True)

        self._commit(code, change, refund, key)

    def move(self, code: str, flight: str, fee: int, key: str) -> None:
        def change(booking: Booking) -> Booking:
            if booking.flight == flight or not self.free_seats(flight):
                raise ConflictError(f"No seat can be booked on {flight}.")
            return replace(booking, flight=flight)

        self._commit(code, change, -fee, key)

    def add_bag(self, code: str, fee: int, key: str) -> None:
        def change(booking: Booking) -> Booking:
            return replace(booking, bags=booking.bags + 1)

        self._commit(code, change, -fee, key)

    def compensate(self, code: str, cents: int, key: str) -> None:
        def change(booking: Booking) -> Booking:
            if booking.compensated:
                raise ConflictError("That delay has been paid for already.")
            return replace(booking, compensated=True)

        self._commit(code, change, cents, key)

    def _commit(
        self, code: str, change: Callable[[Booking], Booking], cents: int, key: str
    ) -> None:
        """Change a booking and move its money as one step, once for each idempotency key."""
        with _writing:
            if key in self._done:
                return
            if self.bookings[code].cancelled:
                raise ConflictError("That booking has been cancelled already.")
            self.bookings[code] = change(self.bookings[code])
            if cents:
                self.payments.append(Payment(code, cents))
            self._done.add(key)
