"""What each agent of the refund desk does next, by a few rules."""

import re

from pydantic import ValidationError

from handoffgraph import AIMessage, HumanMessage, ModelRequest, ToolCall
from handoffgraph.testing import call, say

from .refund_desk import Verdict

NOTICE = (
    "This demo runs on a few fixed rules, not a real model. "
    'Try "Refund order 17". Orders 18 and 19 are outside the policy.'
)
_ORDER = re.compile(r"[\w-]*\d[\w-]*")


def answer(request: ModelRequest) -> AIMessage | ToolCall:
    """Return the next step of the agent that asks, in place of a model's."""
    rules = {"desk": _desk, "eligibility": _eligibility, "refunds": _refunds}
    rule = rules[request.agent]
    return rule(request)


def _order(text: str) -> str | None:
    """Return the id after the word "order", or else the first word that has a digit."""
    start = max(text.lower().find("order"), 0)
    found = _ORDER.search(text, start)
    if found is None:
        found = _ORDER.search(text)
    return found[0] if found else None


def _desk(request: ModelRequest) -> AIMessage | ToolCall:
    last = request.messages[-1]
    if last.role == "tool":
        return _explain(last.text)
    said = [m.text for m in request.messages if isinstance(m, HumanMessage) and m.origin == "user"]
    order = _order(said[-1]) if said else None
    if order:
        return call("ask_eligibility", task=f"Check order {order}.")
    return say(f"Which order shall I refund? {NOTICE}")


def _explain(result: str) -> AIMessage:
    """Tell the customer why not. Only a verdict against the order comes back to the desk."""
    try:
        verdict = Verdict.model_validate_json(result)
    except ValidationError:
        return say("Sorry, I could not check that order. Please try again.")
    return say(f"Sorry, order {verdict.order_id} cannot be refunded. {verdict.reason}")


def _eligibility(request: ModelRequest) -> AIMessage | ToolCall:
    last = request.messages[-1]
    if last.role == "tool":
        return say(last.text)
    return call("check_order", order_id=_order(last.text))


def _refunds(request: ModelRequest) -> AIMessage | ToolCall:
    last = request.messages[-1]
    if last.role == "tool":
        if paid := re.fullmatch(r"Paid (.+)\.", last.text):
            return say(f"Your refund of {paid[1]} is on its way.")
        return say("Sorry, the refund did not go through, and nothing was paid.")
    if isinstance(last, HumanMessage) and last.origin == "note":  # it holds the verdict
        return call("refund", order_id=_order(last.text))
    return call("transfer_to_desk", reason="The customer has another question.")
