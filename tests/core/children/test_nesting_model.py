"""Any tree of graphs, paused anywhere and reloaded each time, gives each write once, in order."""

import tempfile
from pathlib import Path

from graph_kit import FORMS, THREAD, fan, line
from hypothesis import given, settings
from hypothesis import strategies as st

from handoffgraph import Command, SqliteSaver, interrupt

TREES = st.recursive(
    st.sampled_from(["write", "ask"]),
    lambda inner: st.tuples(
        st.sampled_from([line, fan]),
        st.sampled_from(list(FORMS)),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=7,
)


def to_node(tree, path, leaves, ran):
    """Adds the tree's leaves to `leaves` in order. Each adds itself to `ran` as it finishes."""
    if isinstance(tree, tuple):
        shape, form, children = tree
        nodes = {
            f"n{i}": to_node(each, f"{path}{i}", leaves, ran) for i, each in enumerate(children)
        }
        return FORMS[form](shape(**nodes))

    def leaf(state):
        ran.append(entry := interrupt(path) if tree == "ask" else path)
        return {"log": [entry], "total": 1}

    leaves.append(path)
    return leaf


@settings(derandomize=True, deadline=None, max_examples=40)
@given(TREES, st.booleans())
def test_each_leaf_finishes_and_writes_once(tree, cold):
    leaves, ran = [], []
    node, input = to_node(tree, "r", leaves, ran), {"log": ["in"], "total": 100}
    with tempfile.TemporaryDirectory() as folder, SqliteSaver(Path(folder, "db")) as warm:
        while True:
            with SqliteSaver(Path(folder, "db")) as fresh:
                output = line(fresh if cold else warm, root=node).invoke(input, THREAD)
            if not (pauses := output.get("__interrupt__")):
                break
            assert [request.id for request in warm.pending()] == [pause.id for pause in pauses]
            input = Command(resume={pauses[-1].id: pauses[-1].value})
        assert warm.verify("t")
    assert output == {"log": ["in", *leaves], "total": 100 + len(leaves)}
    assert sorted(ran) == leaves
