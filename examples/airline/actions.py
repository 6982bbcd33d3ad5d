"""The tools. A model names a booking or a flight, and never a sum."""

from collections.abc import Iterator
from contextlib import contextmanager

from handoffgraph import ToolError, tool

from . import policy
from .backend import FLIGHTS, ConflictError
from .policy import Arguments, Context, airline_of, dollars, own_booking


@contextmanager
def _declining() -> Iterator[None]:
    """Say that nothing took effect, if another chat has changed the booking since the check."""
    try:
        yield
    except ConflictError as conflict:
        raise ToolError(str(conflict)) from None


def _receipt(ctx: Context, args: Arguments, result: str) -> str:
    return result


@tool(read_only=True)
def show_booking(ctx: Context, booking: str) -> str:
    """Show a booking's flight, time and fare."""
    found = own_booking(ctx, booking)
    flight = FLIGHTS[found.flight]
    status = "cancelled" if found.cancelled else f"on {found.flight}, which is {flight.status}"
    return (
        f"{booking} is {status}: {flight.route}, {flight.leaves}. "
        f"Its {found.fare} fare of {dollars(found.cents)} was paid with {found.card}."
    )


@tool(read_only=True)
def find_flights(ctx: Context, booking: str) -> str:
    """List the flights to which a booking can move."""
    flights = [f"{each} on {FLIGHTS[each].leaves}" for each in policy.other_flights(ctx, booking)]
    return f"{booking} can move to: {', '.join(flights) or 'no flight'}."


def _confirm_cancel(ctx: Context, args: Arguments) -> str:
    refund = own_booking(ctx, args["booking"]).cents
    return f"Cancel {args['booking']} for a refund of {dollars(refund)}?"


@tool(
    check=policy.may_cancel,
    approval=True,
    approver="user",
    prompt=_confirm_cancel,
    idempotent=True,
    receipt=_receipt,
)
def cancel_booking(ctx: Context, booking: str) -> str:
    """Cancel a booking and refund it."""
    refund = own_booking(ctx, booking).cents
    with _declining():
        ctx.context.cancel(booking, refund, ctx.idempotency_key)
    return f"{booking} is cancelled, and {dollars(refund)} is refunded."


def _confirm_move(ctx: Context, args: Arguments) -> str:
    fee = policy.MOVE_CENTS[own_booking(ctx, args["booking"]).fare]
    return f"Move {args['booking']} to {args['flight']} for {dollars(fee)}?"


@tool(
    check=policy.may_move,
    approval=True,
    approver="user",
    prompt=_confirm_move,
    idempotent=True,
    receipt=_receipt,
)
def move_booking(ctx: Context, booking: str, flight: str) -> str:
    """Move a booking to another flight."""
    fee = policy.MOVE_CENTS[own_booking(ctx, booking).fare]
    with _declining():
        ctx.context.move(booking, flight, fee, ctx.idempotency_key)
    return f"{booking} is now on {flight}. We charged {dollars(fee)}."


@tool(
    enabled=lambda ctx: airline_of(ctx).sells_bags,
    check=policy.may_add_bag,
    approval=True,
    approver="user",
    prompt=lambda ctx, args: f"Add a bag to {args['booking']} for {dollars(policy.BAG_CENTS)}?",
    idempotent=True,
    receipt=_receipt,
)
def add_bag(ctx: Context, booking: str) -> str:
    """Add one bag to a booking."""
    with _declining():
        ctx.context.add_bag(booking, policy.BAG_CENTS, ctx.idempotency_key)
    return f"{booking} has one more bag. We charged {dollars(policy.BAG_CENTS)}."


@tool(
    check=policy.may_claim,
    approval=True,
    approver="finance",
    prompt="Our finance team is reviewing your claim.",
    idempotent=True,
    receipt=_receipt,
)
def pay_for_delay(ctx: Context, booking: str) -> str:
    """Pay compensation for a booking whose flight was late."""
    with _declining():
        ctx.context.compensate(booking, policy.DELAY_CENTS, ctx.idempotency_key)
    return f"We paid {dollars(policy.DELAY_CENTS)} for the delay of {booking}."
