"""A reusable child that states, under a version, the keys that it shares."""

from typing import TypedDict

from handoffgraph import START, Contract, GraphDefinitionError, StateGraph


class RiskKeys(TypedDict):
    cents: int
    risk: str


class RiskState(RiskKeys):
    points: int  # free to change in any version


CONTRACT = Contract(RiskKeys, version="1.2.0")

builder = StateGraph(RiskState).add_edge(START, "count").add_edge("count", "rate")
builder.add_node("count", lambda state: {"points": state["cents"] // 10_000})
builder.add_node("rate", lambda state: {"risk": "high" if state["points"] else "low"})
risk = builder.compile(name="risk", contract=CONTRACT)


class Refund(RiskKeys):
    order_id: str


class Payout(TypedDict):
    cents: int


def parent(state: type):
    return StateGraph(state).add_node(risk).add_edge(START, "risk").compile()


if __name__ == "__main__":
    print(parent(Refund).invoke({"order_id": "17", "cents": 25_000}))
    try:
        parent(Payout)
    except GraphDefinitionError as error:
        print(error)
