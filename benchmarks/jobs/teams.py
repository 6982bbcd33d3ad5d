"""Wide teams and wide replies. These are for handoffgraph alone."""

import json

from clock import timed


class Replies:
    """A model that gives these replies in order."""

    def __init__(self, *replies):
        self.replies = iter(replies)

    async def complete(self, request, listener):
        return next(self.replies)


def refunding_desk(api, calls, paid):
    """An agent whose first reply asks for `calls` refunds, each of which needs approval."""

    @api.tool(approval=True)
    async def refund(order: int) -> str:
        """Refund an order."""
        paid.append(order)
        return "Refunded."

    refunds = tuple(
        api.ToolCall(f"call_{order}", "refund", json.dumps({"order": order}))
        for order in range(calls)
    )
    model = Replies(api.AIMessage(tool_calls=refunds), api.AIMessage("Done."))
    return api.Agent(name="desk", model=model, tools=(refund,))


def approve_one_by_one(system, calls):
    """All of the approvals of one reply, each with a `resume` of its own, in memory."""
    api = system.api
    paid = []
    chat = refunding_desk(api, calls, paid).chat()
    chat.send("Refund all of my orders.")
    requests = chat.pending()
    with timed() as took:
        for request in requests:
            reply = chat.resume({request.id: api.Approve()}, actor="maya", role="operator")
    assert sorted(paid) == list(range(calls)), paid
    assert reply.text == "Done.", reply
    return took


def build_peers(system, count):
    """Builds `count` agents with handoffs to all, and makes a turn, so that nothing is put off."""
    api = system.api
    names = [f"peer_{number}" for number in range(count)]
    visited = (names[0], names[-1])
    transfers = [api.ToolCall(f"call_{name}", f"transfer_to_{name}", "{}") for name in visited]
    replies = [api.AIMessage(tool_calls=(transfer,)) for transfer in transfers]
    model = Replies(*replies, api.AIMessage("Hello."))
    with timed() as took:
        peers = [
            api.Agent(
                name=name,
                description=f"Is {name}.",
                handoffs=tuple(other for other in names if other != name),
            )
            for name in names
        ]
        desk = api.Supervisor(name="desk", model=model, agents=peers, handoffs=names)
        reply = desk.chat().send("Hello.")
    assert reply.path == ("desk", *visited), reply
    assert reply.text == "Hello.", reply
    return took
