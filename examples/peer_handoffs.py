"""Two agents that pass a customer to each other, with no supervisor."""

from pydantic import BaseModel

from handoffgraph import Agent, Command, Handoff, ToolContext
from handoffgraph.testing import ScriptedModel, call, say


class Trip(BaseModel):
    city: str
    nights: int


class Booking:
    city: str = ""


def note_city(ctx: ToolContext, trip: Trip) -> Command:
    return Command(update={"city": trip.city})


class Hotels(Agent):
    """Books hotels."""

    Shared = Booking
    handoffs = ("flights",)  # by name, since that class is defined below

    def instructions(self, ctx):
        return f"Book a hotel for this trip: {ctx.input}"


class Flights(Agent):
    """Books flights."""

    Shared = Booking
    handoffs = (
        Handoff(
            Hotels,
            payload=Trip,
            when=lambda ctx, trip: trip.nights > 0,
            then=note_city,
            read_only=True,  # note_city has no effect outside the chat
        ),
    )


if __name__ == "__main__":
    model = ScriptedModel(
        flights=[
            say("Booked to Oslo."),
            call("transfer_to_hotels", city="Oslo", nights=2),
            say("Seat 12A is yours."),
        ],
        hotels=[
            say("Two nights in Oslo: near the harbour?"),
            say("Booked."),
            call("transfer_to_flights", reason="They want a window seat."),
        ],
    )
    chat = Flights(model=model).chat()
    for text in ("Fly me to Oslo.", "And a hotel for two nights.", "Yes.", "A window seat, too."):
        reply = chat.send(text)
        print(f"customer: {text}\n{' -> '.join(reply.path)}: {reply.text}")
    print(f"The trip is to {chat.shared().city}.")
