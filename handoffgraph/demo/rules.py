"""What each agent of the refund desk does next, by a few rules."""

import re

from pydantic import ValidationError

from handoffgraph import AIMessage, AnyMessage, HumanMessage, ModelRequest, ToolCall
from handoffgraph.testing import call, say

from .shop import Verdict

NOTICE = (
    "This demo runs on a few fixed rules, not a real model. "
    'Try "Refund order 17". Orders 18 and 19 are outside the policy.'
)
_ORDER = re.compile(r"[\w-]*\d[\w-]*")
_PERSON = re.compile(r"\b(person|human|someone|somebody|staff|operator|manager)\b", re.IGNORECASE)
_NOT_PAID = "Sorry, the refund did not go through, and nothing was paid."
_SETTLED = r"(?:found that the call|whose outcome was open,)"
_OUTCOMES = {
    r"^The call was not approved,": _NOT_PAID,
    rf"{_SETTLED} did not take": "We have checked: nothing was paid. Ask again if you want it.",
    rf"{_SETTLED} took effect": "We have checked: your refund has been paid.",
    r"^Paid (\S+)\.": "Your refund of {} is on its way.",
    r"^The call failed|outcome is unknown|taken effect": "We are checking whether it was paid.",
    r"not approved in time": "Sorry, your refund was not approved in time, and nothing was paid.",
    r"refunded already": "That order has been refunded already.",
}
"""What to tell the customer, by the first pattern that is in the news of a refund.

A rejection and a settlement come first, since a person's reason or note follows their words.
"""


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


def _is_aside(message: AnyMessage) -> bool:
    """Return whether it needs no answer, as staff's words and a note that is no handoff do not."""
    if isinstance(message, HumanMessage):
        return message.origin == "note" and '"eligible"' not in message.text
    return isinstance(message, AIMessage) and message.staff


def _latest(request: ModelRequest) -> tuple[AnyMessage, list[AnyMessage]]:
    """Return the message to answer, and the asides that came after it."""
    messages = list(request.messages)
    place = max(place for place, each in enumerate(messages) if not _is_aside(each))
    return messages[place], messages[place + 1 :]


def _desk(request: ModelRequest) -> AIMessage | ToolCall:
    last, _ = _latest(request)
    if last.name == "transfer_to_support":  # they have handed back without a word
        return say("Our team has passed you back to me. Which order shall I refund?")
    if last.role == "tool":
        return _explain(last.text)
    said = [m.text for m in request.messages if isinstance(m, HumanMessage) and m.origin == "user"]
    if said and _PERSON.search(said[-1]):
        return call("transfer_to_support", reason="The customer asks for a person.")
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
    last, _ = _latest(request)
    if last.role == "tool":
        return say(last.text)
    return call("check_order", order_id=_order(last.text))


def _refunds(request: ModelRequest) -> AIMessage | ToolCall:
    last, asides = _latest(request)
    if last.role == "tool":
        notes = [each.text for each in asides if each.role == "user"]
        return _report(" ".join([last.text, *notes]))
    if isinstance(last, HumanMessage) and last.origin == "note":  # it holds the verdict
        [offered] = [each.name for each in request.tools if each.name.endswith("refund")]
        return call(offered, order_id=_order(last.text))
    return call("transfer_to_desk", reason="The customer has another question.")


def _report(news: str) -> AIMessage:
    for pattern, words in _OUTCOMES.items():
        if found := re.search(pattern, news, re.MULTILINE):
            return say(words.format(*found.groups()))
    return say(_NOT_PAID)
