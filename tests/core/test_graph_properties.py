"""Neither a boundary around some nodes, nor a restart between two steps, changes a result."""

import tempfile
from pathlib import Path

from graph_kit import FORMS, THREAD, State, fan, line
from hypothesis import given, settings
from hypothesis import strategies as st

from handoffgraph import (
    START,
    Command,
    InMemorySaver,
    Overwrite,
    SqliteSaver,
    StateGraph,
    interrupt,
)

ACTIONS = {
    "append": lambda s: {"log": [f"{s['total']}:{s['note']}"]},
    "repeat": lambda s: {"log": s["log"][-2:]},
    "count": lambda s: {"total": len(s["log"]) + 1},
    "note": lambda s: {"note": f"{len(s['log'])}/{s['total']}"},
    "reset": lambda s: {"log": Overwrite(s["log"][:1]), "total": Overwrite(1)},
    "nothing": lambda s: None,
    "ask": lambda s: {"log": [interrupt(str(s["total"]))]},
}
STEPS = st.lists(st.sampled_from(list(ACTIONS)), min_size=1, max_size=7)
INPUT = {"log": ["in"], "total": 5, "note": "n"}


def named(nodes):
    return {f"n{index}": node for index, node in enumerate(nodes)}


def answer(output):
    pauses = output.get("__interrupt__")
    return Command(resume={pause.id: f"re {pause.value}" for pause in pauses}) if pauses else None


def two_turns(nodes):
    graph = line(InMemorySaver(), **named(nodes))
    for _ in range(2):
        output = graph.invoke(INPUT, THREAD)
        while resume := answer(output):
            output = graph.invoke(resume, THREAD)
    return output


@settings(derandomize=True, deadline=None, max_examples=150)
@given(STEPS, st.data())
def test_wrapping_a_run_of_nodes_in_a_child_changes_nothing(steps, data):
    nodes = [ACTIONS[step] for step in steps]
    expected = two_turns(nodes)
    for _ in range(3):
        low = data.draw(st.integers(0, len(nodes) - 1))
        high = data.draw(st.integers(low + 1, len(nodes)))
        memory = data.draw(st.sampled_from([None, True]))
        nodes[low:high] = [line(memory, **named(nodes[low:high]))]
        assert two_turns(nodes) == expected


TREES = st.recursive(
    st.sampled_from(["append", "repeat", "count", "nothing", "ask"]),
    lambda inner: st.tuples(
        st.booleans(),
        st.sampled_from(list(FORMS)),
        st.sampled_from(["interrupt_before", "interrupt_after"]),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=6,
)


def to_node(tree, stops, ran):
    """With `stops`, every graph stops at every step. Without, no node pauses."""
    if isinstance(tree, str):

        def leaf(state):
            unasked = tree == "ask" and not stops
            update = {"log": [f"re {state['total']}"]} if unasked else ACTIONS[tree](state)
            ran.append(tree)
            return update

        return leaf
    parallel, form, breakpoint, children = tree
    nodes = named(to_node(child, stops, ran) for child in children)
    builder = StateGraph(State)
    for previous, (name, node) in zip([START, *nodes], nodes.items(), strict=False):
        builder.add_node(name, node).add_edge(START if parallel else previous, name)
    return FORMS[form](builder.compile(**({breakpoint: "*"} if stops else {})))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(TREES)
def test_pausing_and_reopening_at_every_step_changes_nothing(tree):
    unbroken, broken, input = [], [], INPUT
    expected = fan(root=to_node(tree, False, unbroken)).invoke(INPUT)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(100):
            with SqliteSaver(Path(folder, "db")) as saver:
                graph = fan(saver, root=to_node(tree, True, broken))
                output = graph.invoke(input, THREAD)
                if not graph.get_state(THREAD).next:
                    break
            input = answer(output)
    assert output == expected
    assert sorted(broken) == sorted(unbroken)
