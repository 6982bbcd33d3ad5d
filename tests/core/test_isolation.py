"""Changing a value in place changes nothing for anyone else."""

from graph_kit import THREAD, line, logs


def spoil(state):
    state["log"].append("spoilt")
    state["data"]["items"].append("spoilt")


def test_a_node_changes_only_its_own_copy(run, maybe_saver, nest):
    given = {"log": ["in"], "total": 0, "data": {"items": []}}
    graph = line(maybe_saver, outer=spoil, inner=nest(line(spoil=spoil)))
    assert run(graph, given, THREAD) == given == {"log": ["in"], "total": 0, "data": {"items": []}}


def test_a_write_is_fixed_when_it_is_returned(maybe_saver):
    kept = {"items": []}
    graph = line(maybe_saver, a=lambda s: {"data": kept}, b=lambda s: kept["items"].append(1))
    assert graph.invoke({}, THREAD)["data"] == {"items": []}


def test_outputs_and_snapshots_are_copies(saver):
    graph = line(saver, a=logs("a"))
    spoil(graph.invoke({"data": {"items": []}}, THREAD))
    spoil(graph.get_state(THREAD).values)
    assert graph.invoke({}, THREAD) == {"log": ["a", "a"], "total": 0, "data": {"items": []}}


def test_chunks_are_copies():
    stream = line(a=logs("a"), b=logs("b")).stream({"data": {"items": []}}, stream_mode="values")
    spoil(next(stream))
    assert list(stream)[-1] == {"log": ["a", "b"], "total": 0, "data": {"items": []}}


def test_runs_do_not_share_an_empty_value():
    graph = line(a=lambda s: s["log"].append("spoilt"))
    graph.invoke({})["log"].append("spoilt")
    assert graph.invoke({})["log"] == []
