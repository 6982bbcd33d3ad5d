"""One child, nested in each of the three ways."""

import operator
from typing import Annotated, TypedDict

from handoffgraph import START, StateGraph


class Check(TypedDict):
    order_id: str
    log: Annotated[list[str], operator.add]
    score: int  # private, since no parent declares it


class Case(TypedDict):
    order_id: str
    log: Annotated[list[str], operator.add]


def score(state: Check):
    return {"score": len(state["order_id"]), "log": [f"checked {state['order_id']}"]}


check = StateGraph(Check).add_node(score).add_edge(START, "score").compile()

adapter = check.as_node(
    lambda case: {"order_id": f"{case['order_id']}-renewal"},
    lambda case, output: {"log": [f"the renewal scored {output['score']}"]},
)


def wrapper(case: Case):
    out = check.invoke({"order_id": "22", "log": case["log"]})
    return out | {"log": [f"an older order scored {out['score']}"]}  # its writes, and then ours


builder = StateGraph(Case).add_sequence([("shared", check), ("adapter", adapter), wrapper])
graph = builder.add_edge(START, "shared").compile()

if __name__ == "__main__":
    print(*graph.invoke({"order_id": "17", "log": ["intake"]})["log"], sep="\n")
    for name, boundary in graph.boundaries().items():
        print(f"{name}: shares {list(boundary.shared)}")
