"""A few rules in place of the agents' model and of the customer's.

Like a model, each knows only its request: the messages, and the tools that it is offered.
"""

import re

from handoffgraph import AIMessage, HumanMessage, ModelRequest, ToolCall
from handoffgraph.testing import CONFIRM, END_CHAT, call, say

from .guards import BOOKING, IS_ON_TOPIC

_FLIGHT = re.compile(r"\b[A-Z]{2}\d{2}\b")
_TRAVEL = re.compile(r"flight|fly|book|bag|refund|seat|trip|person|human", re.IGNORECASE)
_WISHES = {
    r"person|human|someone": ("transfer_to_support", "support"),
    r"late\b|delay": ("pay_for_delay", "claims"),
    r"cancel|refund|money back": ("cancel_booking", "refunds"),
    r"move|change|rebook": ("move_booking", "changes"),
    r"\bbags?\b": ("add_bag", "desk"),
    r"when|show|status": ("show_booking", "desk"),
}
"""For the first pattern that is in the customer's words: the tool, and the agent that has it."""
_WHICH_BOOKING = "Which booking is that?"


def agent(request: ModelRequest) -> AIMessage | ToolCall:
    """Return the next step of whichever agent asks."""
    last = request.messages[-1]
    if request.messages[0].text == IS_ON_TOPIC:
        return say("yes" if _TRAVEL.search(last.text) else "no")
    if last.role == "tool" and not str(last.name).startswith("transfer_to_"):
        return say(_tell(last.text))

    said = [m.text for m in request.messages if isinstance(m, HumanMessage) and m.origin == "user"]
    wish = _latest_wish(said)
    if wish is None:
        return say("How can I help with your booking?")
    tool, holder = wish
    offered = {each.name for each in request.tools}
    if f"transfer_to_{holder}" in offered:
        return call(f"transfer_to_{holder}", reason=said[-1])
    if tool in offered:
        return _use(tool, said)
    if "transfer_to_desk" in offered:
        return call("transfer_to_desk", reason=said[-1])
    return say("Sorry, we do not offer that.")


def _tell(result: str) -> str:
    """Return a tool's result in words for the customer."""
    if "not approved" in result:
        return "That was not approved, so nothing has changed."
    if re.search("call failed|outcome is unknown", result):
        return "We are checking whether that went through."
    return result


def _latest_wish(said: list[str]) -> tuple[str, str] | None:
    """Return what the last message asks for. One that only names things adds to the one before."""
    for text in reversed(said):
        for pattern, wish in _WISHES.items():
            if re.search(pattern, text, re.IGNORECASE):
                return wish
        if not (BOOKING.search(text) or _FLIGHT.search(text)):
            break
    return None


def _use(tool: str, said: list[str]) -> AIMessage | ToolCall:
    bookings = BOOKING.findall(" ".join(said))
    if not bookings:
        return say(_WHICH_BOOKING)
    if tool != "move_booking":
        return call(tool, booking=bookings[-1])
    if flight := _FLIGHT.search(said[-1]):
        return call(tool, booking=bookings[-1], flight=flight[0])
    return call("find_flights", booking=bookings[-1])


def customer(request: ModelRequest) -> str:
    """Return what a customer says next. They answer questions from their goal, and then leave."""
    goal = request.task or ""
    heard = request.messages[-1].text
    if heard.endswith(CONFIRM):
        return "no" if "Say no" in goal else "yes"

    said = " ".join(each.text for each in request.messages if each.role == "assistant")
    if not said:
        return goal
    untold = [code for code in BOOKING.findall(goal) if code not in said]
    offered = [number for number in _FLIGHT.findall(heard) if number in goal and number not in said]
    if untold and "?" in heard:
        return f"It is {untold[0]}."
    if offered:
        return f"{offered[0]}, please."
    return END_CHAT
