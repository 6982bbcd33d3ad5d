"""A day at the refund desk, whose agents are in handoffgraph/demo/refund_desk.py.

With OPENAI_API_KEY or OPENAI_BASE_URL set it talks to that model (OPENAI_MODEL names it).
With neither it uses a scripted one.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from handoffgraph import Approve, Chat, Model, ModelError, OpenAIModel, SqliteSaver
from handoffgraph.demo.refund_desk import Desk, Shop
from handoffgraph.testing import ScriptedModel, call, say


def choose_model() -> Model:
    if os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL"):
        name = os.environ.get("OPENAI_MODEL", "gpt-6.2-sol")
        print(f"Using the model {name}.")
        return OpenAIModel(name)
    print("Using a scripted model. Set OPENAI_API_KEY or OPENAI_BASE_URL for a real one.")
    shop = Shop()
    return ScriptedModel(
        desk=[
            call("ask_eligibility", task="Check order 17."),
            call("ask_eligibility", task="Check order 18."),
            say("Sorry, order 18 cannot be refunded: it used 250 GB, and the limit is 100 GB."),
        ],
        eligibility=[
            *(call("check_order", order_id="17"), say(shop.judge("17"))),
            *(call("check_order", order_id="18"), say(shop.judge("18"))),
        ],
        refunds=[
            call("refund", order_id="17"),
            say("Order 17 is refunded: $99.00 is on its way."),
            call("transfer_to_desk", reason="The customer asks about order 18."),
        ],
    )


def printable(text: str) -> str:
    """A model's text must not drive the terminal."""
    return "".join(char for char in text if char.isprintable() or char == "\n")


def show(chat: Chat, given: object, **options: Any) -> None:
    """Print what the customer sees."""
    speaking = None
    for event in chat.stream(given, **options):
        if speaking and (event.type != "text" or event.message_id != speaking):
            print()
            speaking = None
        if event.type == "text":
            print("" if speaking else f"{event.agent}: ", printable(event.text), sep="", end="")
            speaking = event.message_id
        elif event.type in ("progress", "note"):
            print(f"  [{event.text}]")
        elif event.type == "handoff":
            print(f"  [{event.agent} -> {event.to}]")
        elif event.type == "paused":
            print(f"  [{event.prompt}]")


def main(database: Path) -> None:
    desk, shop = Desk(model=choose_model()), Shop()

    with SqliteSaver(database) as saver:
        print("\ncustomer: Please refund order 17.")
        show(desk.chat("customer-17", saver, context=shop), "Please refund order 17.")

    print("\nLater, an operator reopens the chat from SQLite.")
    with SqliteSaver(database) as saver:
        chat = desk.chat("customer-17", saver, context=shop)
        for request in chat.pending():
            print(f"operator: approves {request.tool}({request.arguments})")
            show(chat, {request.id: Approve()}, actor="ops@example.com", role="operator")

        print("\ncustomer: And order 18?")
        show(chat, "And order 18?", if_paused="cancel")

        print(f"\nRefunds paid, in cents: {shop.refunds}\n\nAudit trail, less its steps:")
        for entry in saver.audit("customer-17"):
            if entry.kind not in ("run", "input", "step", "handoff", "end", "progress"):
                by = f"by {entry.actor}" if entry.actor else ""
                print(f"{entry.seq:4}  {entry.kind:11} {entry.name:12} {by}".rstrip())
        print(f"The chain verifies. Its head is {saver.verify('customer-17')[:16]}...")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            main(Path(folder) / "desk.db")
        except ModelError as error:
            sys.exit(f"The model failed: {error}")
