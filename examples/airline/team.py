"""The agents: a front desk, three specialists, and people."""

from handoffgraph import Agent, Handoff, Limits, Redact, Staff, Supervisor

from .actions import (
    add_bag,
    cancel_booking,
    find_flights,
    move_booking,
    pay_for_delay,
    show_booking,
)
from .backend import Backend
from .guards import OnTopic, SignedIn
from .policy import Context, airline_of

_HOUSE_RULES = "Do not ask to confirm. If a tool refuses, say why. Be brief."
_SUPPORT = Staff("support", description="For a customer who wants a person.")


class Refunds(Agent[Backend]):
    """Cancels and refunds bookings."""

    instructions = f"Call cancel_booking for the customer's booking. {_HOUSE_RULES}"
    tools = (cancel_booking,)


class Changes(Agent[Backend]):
    """Moves a booking to another flight."""

    instructions = f"Call move_booking with the booking and the new flight. {_HOUSE_RULES}"
    tools = (find_flights, move_booking)
    handoffs = ("refunds",)

    def enabled(self, ctx: Context) -> bool:
        return airline_of(ctx).moves_bookings


class Claims(Agent[Backend]):
    """Pays compensation for late flights."""

    instructions = f"Call pay_for_delay for the customer's booking. {_HOUSE_RULES}"
    tools = (pay_for_delay,)

    def enabled(self, ctx: Context) -> bool:
        return airline_of(ctx).pays_for_delays


def open_ticket(ctx: Context, payload: object) -> None:
    ctx.context.tickets[str(ctx.thread_id)] = ctx.metadata["owner"]


class Desk(Supervisor[Backend]):
    """The front desk of both airlines."""

    agents = (Refunds, Changes, Claims)
    tools = (show_booking, add_bag)
    handoffs = (
        "refunds",
        "changes",
        "claims",
        Handoff(_SUPPORT, then=open_ticket, idempotent=True),
    )
    guards = (Redact("card"), SignedIn(), OnTopic())
    limits = Limits(model_calls=8)

    def instructions(self, ctx: Context) -> str:
        return (
            f"You are the desk of {airline_of(ctx).name}. Call the tool that fits the request. "
            f"If none fits, say that we do not offer that. {_HOUSE_RULES}"
        )
