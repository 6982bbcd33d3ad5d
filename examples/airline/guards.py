"""Guards for the whole team. The desk lists them, and its members inherit them."""

import re

from handoffgraph import EndTurn, HumanMessage

from .backend import ACCOUNTS
from .policy import Context

BOOKING = re.compile(r"\bB\d{3}\b")
IS_ON_TOPIC = "Is the message about air travel, a booking or customer service? Answer yes or no."
_SHORT_WORDS = 8


class SignedIn:
    """Serves only a customer who has an account, since that says which airline is theirs."""

    def before_turn(self, ctx: Context, message: HumanMessage) -> None:
        if ctx.metadata.get("owner") not in ACCOUNTS:
            raise EndTurn("Please sign in first.")


class OnTopic:
    """Asks a model about a long message that names no booking. That call is counted too."""

    def before_turn(self, ctx: Context, message: HumanMessage) -> None:
        if BOOKING.search(message.text) or len(message.text.split()) <= _SHORT_WORDS:
            return
        if ctx.ask(message.text, instructions=IS_ON_TOPIC).strip().lower().startswith("no"):
            raise EndTurn("I can help only with your flights.")
