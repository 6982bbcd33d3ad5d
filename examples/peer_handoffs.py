"""Members that pass a customer to each other, without going back through the supervisor."""

from pydantic import BaseModel

from handoffgraph import Agent, Handoff, Supervisor
from handoffgraph.testing import ScriptedModel, call, say


class Trip(BaseModel):
    city: str
    nights: int


class Flights(Agent):
    """Books flights."""

    handoffs = (Handoff("hotels", payload=Trip, when=lambda ctx, trip: trip.nights > 0),)


class Hotels(Agent):
    """Books hotels."""

    handoffs = ("flights",)

    def instructions(self, ctx):
        return f"Book a hotel for this trip: {ctx.input}" if ctx.input else "Book a hotel."


class Triage(Supervisor):
    agents = (Flights, Hotels)
    handoffs = ("flights", "hotels")


if __name__ == "__main__":
    model = ScriptedModel(
        triage=[call("transfer_to_flights")],
        flights=[say("Booked to Oslo."), call("transfer_to_hotels", city="Oslo", nights=2)],
        hotels=[say("Two nights in Oslo: near the harbour?"), say("Booked.")],
    )
    chat = Triage(model=model).chat()
    for text in ("Fly me to Oslo.", "And a hotel for two nights.", "Yes."):
        reply = chat.send(text)
        print(f"customer: {text}\n{' -> '.join(reply.path)}: {reply.text}")
