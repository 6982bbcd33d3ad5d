"""However a wrapper passes an output on, it agrees with the shared form or is refused.

Set WRAPPERS=2000 for a longer run.
"""

import copy
import operator
import os
import tempfile
from pathlib import Path
from typing import Annotated, TypedDict

from graph_kit import THREAD, line
from hypothesis import event, given, seed, settings
from hypothesis import strategies as st

from handoffgraph import (
    START,
    Command,
    InvalidUpdateError,
    Overwrite,
    SqliteSaver,
    StateGraph,
    interrupt,
    once,
)

EXAMPLES = int(os.environ.get("WRAPPERS", "100"))


class Books(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    total: Annotated[int, operator.add]
    seen: Annotated[dict[str, int], operator.or_]
    note: str


# So few values that they are often equal by chance.
WORDS = st.sampled_from("abc")
NUMBERS = st.integers(-2, 3)
LOGS = st.lists(WORDS, max_size=3)
SEEN = st.dictionaries(WORDS, NUMBERS, max_size=2)
VALUES = {"log": LOGS, "total": NUMBERS, "seen": SEEN, "note": WORDS}
UPDATES = st.fixed_dictionaries({}, optional=VALUES)
RESETS = st.fixed_dictionaries(
    {}, optional={key: VALUES[key].map(Overwrite) for key in ("log", "total", "seen")}
)
CHILDREN = st.lists(
    st.lists(UPDATES | UPDATES | RESETS, min_size=1, max_size=3), min_size=1, max_size=3
)

CALLS = {
    "plain": lambda child, given: child.invoke(given),
    "once": lambda child, given: once("child", child.invoke, given),
    "once in a pair": lambda child, given: once("child", lambda: (1, child.invoke(given)))[1],
    "looked at": lambda child, given: [out := child.invoke(given), dict(out)][0],
}
KEPT = {
    "itself": lambda out: out,
    "command": lambda out: Command(update=out),
    "writes": lambda out: out.writes,
    "twice": lambda out: [out, out],
}
COPIED = {
    "unpacked": lambda out: {**out},
    "deep copy": copy.deepcopy,
    "after a dict": lambda out: {} | out,
    "log alone": lambda out: out.writes | {"log": out["log"]},
    "total alone": lambda out: out.writes | {"total": out["total"] + 0},
}


def child_of(updates, jumps):
    nodes = {f"n{i}": lambda s, update=update: update for i, update in enumerate(updates)}
    if jumps:
        nodes["leave"] = lambda s: Command(graph=Command.PARENT, goto="end")
    return line(None, Books, **nodes)


def parent_of(nodes, saver=None):
    builder = StateGraph(Books).add_node("end", lambda s: None)
    names = [f"n{i}" for i in range(len(nodes))]
    for before, name, node in zip([START, *names], names, nodes, strict=False):
        builder.add_node(name, node, destinations=("end",)).add_edge(before, name)
    return builder.compile(saver)


def run_with_restarts(node, first):
    with tempfile.TemporaryDirectory() as folder:
        for input in (first, Command(resume=True)):
            with SqliteSaver(Path(folder, "db")) as saver:
                output = parent_of([node], saver).invoke(input, THREAD)
            if "__interrupt__" not in output:
                break
    return output


@seed(1)
@settings(max_examples=EXAMPLES, deadline=None, database=None)
@given(
    first=UPDATES,
    updates=CHILDREN,
    calls=st.lists(st.sampled_from(list(CALLS)), min_size=3, max_size=3),
    ending=st.sampled_from([*KEPT, *COPIED, "jump", "added to"]),
    more=UPDATES,
    restarts=st.booleans(),
)
def test_a_random_wrapper_agrees_with_the_shared_form(
    first, updates, calls, ending, more, restarts
):
    children = [child_of(each, jumps=False) for each in updates[:-1]]
    children.append(child_of(updates[-1], jumps=ending == "jump"))
    own = [lambda s: more] if ending == "added to" else []
    expected = parent_of([*children, *own]).invoke(first)

    def wrapper(state):
        output = state
        for child, call in zip(children, calls, strict=False):
            output = CALLS["plain" if own and call == "looked at" else call](child, output)
        if restarts:
            interrupt()
        return output | more if own else (KEPT | COPIED)[ending](output)

    try:
        got = run_with_restarts(wrapper, first) if restarts else parent_of([wrapper]).invoke(first)
    except InvalidUpdateError:
        event("refused")
        assert ending in COPIED
    else:
        event("agreed")
        assert got == expected
