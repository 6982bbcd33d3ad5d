"""Who may do what, and for how much. No model has a say in any of it.

Each `may_` function is a tool's `check`. It runs before anyone is asked, and again after their yes.
"""

from typing import Any

from handoffgraph import ToolContext, ToolError

from .backend import ACCOUNTS, FLIGHTS, Airline, Backend, Booking

Context = ToolContext[Backend]
Arguments = dict[str, Any]

MOVE_CENTS = {"flex": 0, "saver": 4_000}
BAG_CENTS = 3_000
MOST_BAGS = 2
DELAY_CENTS = 15_000
LONG_DELAY_MINUTES = 180


def dollars(cents: int) -> str:
    return f"${cents / 100:.2f}"


def airline_of(ctx: Context) -> Airline:
    """Return the tenant. The server sets a thread's `owner` from the login, and no message can."""
    return ACCOUNTS[ctx.metadata["owner"]]


def own_booking(ctx: Context, code: str) -> Booking:
    """Return one of the customer's bookings. Another's is refused as one that does not exist is."""
    booking = ctx.context.bookings.get(code)
    if booking is None or booking.owner != ctx.metadata["owner"]:
        raise ToolError(f"There is no booking {code} on this account.")
    return booking


def _open_booking(ctx: Context, code: str) -> Booking:
    booking = own_booking(ctx, code)
    if booking.cancelled:
        raise ToolError("That booking has been cancelled already.")
    if FLIGHTS[booking.flight].status == "flown":
        raise ToolError("That flight has flown.")
    return booking


def other_flights(ctx: Context, code: str) -> list[str]:
    """Return the flights to which a booking can move."""
    booked = _open_booking(ctx, code).flight
    return [
        number
        for number, flight in FLIGHTS.items()
        if (flight.airline, flight.route) == (FLIGHTS[booked].airline, FLIGHTS[booked].route)
        and flight.status == "scheduled"
        and number != booked
        and ctx.context.free_seats(number)
    ]


def may_cancel(ctx: Context, args: Arguments) -> None:
    booking = _open_booking(ctx, args["booking"])
    if booking.fare == "saver" and FLIGHTS[booking.flight].status != "cancelled":
        raise ToolError("A saver fare is refunded only if we cancel the flight.")


def may_move(ctx: Context, args: Arguments) -> None:
    flights = other_flights(ctx, args["booking"])
    if args["flight"] not in flights:
        free = ", ".join(flights) or "none"
        raise ToolError(f"There is no seat on {args['flight']}. Flights with seats: {free}.")


def may_add_bag(ctx: Context, args: Arguments) -> None:
    booking = _open_booking(ctx, args["booking"])
    if FLIGHTS[booking.flight].status == "cancelled":
        raise ToolError("That flight is cancelled.")
    if booking.bags >= MOST_BAGS:
        raise ToolError(f"A booking can have {MOST_BAGS} bags at most.")


def may_claim(ctx: Context, args: Arguments) -> None:
    booking = own_booking(ctx, args["booking"])
    if FLIGHTS[booking.flight].minutes_late < LONG_DELAY_MINUTES:
        raise ToolError(f"We pay only for a delay of {LONG_DELAY_MINUTES} minutes or more.")
    if booking.compensated:
        raise ToolError("That delay has been paid for already.")
