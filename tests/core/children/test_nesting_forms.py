"""What runs again, what can be read and what crosses, in each way to nest."""

import asyncio
import operator
import re
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from graph_kit import FORMS, THREAD, State, asks, fan, jumps, line, logs
from pydantic import BaseModel

from handoffgraph import (
    START,
    Command,
    GraphDefinitionError,
    GraphRecursionError,
    InvalidUpdateError,
    Send,
    StateGraph,
    UndeclaredDestinationError,
    interrupt,
)


def adapter(child):
    return child.as_node(lambda state: {}, lambda state, output: {"log": output["log"]})


@pytest.fixture(params=[*FORMS.values(), adapter], ids=[*FORMS, "adapter"])
def form(request):
    return request.param


def gated(ran):
    def gate(state):
        ran.append("gate")
        return {"log": [interrupt("ok?")]}

    return line(check=lambda state: ran.append("check") or {"log": ["check"]}, gate=gate)


def pause_and_resume(run, graph):
    assert [pause.value for pause in run(graph, {}, THREAD)["__interrupt__"]] == ["ok?"]
    return run(graph, Command(resume="yes"), THREAD)


def desk(node, saver=None, schema=State, target=None):
    builder = StateGraph(schema).add_node("child", node, destinations=("target",))
    builder.add_node("target", target or logs("target"))
    return builder.add_edge(START, "child").compile(saver)


def test_check_runs_once_and_the_gate_twice(run, saver, form):
    ran = []
    assert pause_and_resume(run, line(saver, child=form(gated(ran))))["log"] == ["check", "yes"]
    assert ran == ["check", "gate", "gate"]


def test_a_wrapper_runs_twice(run, saver):
    child = gated(ran := [])
    pause_and_resume(run, line(saver, wrap=lambda s: ran.append("wrap") or child.invoke(s)))
    assert ran == ["wrap", "check", "gate", "wrap", "gate"]


def test_an_adapter_maps_each_way_once(run, saver):
    node = gated(ran := []).as_node(
        lambda state: ran.append("to") or {},
        lambda state, output: ran.append("from") or {"note": output["log"][-1]},
    )
    assert pause_and_resume(run, line(saver, child=node)) == {"log": [], "total": 0, "note": "yes"}
    assert ran == ["to", "check", "gate", "gate", "from"]


def test_the_parent_waits_at_the_child_and_the_child_at_the_gate(reopen, form):
    line(reopen(), child=form(gated([]))).invoke({}, THREAD)
    parent = line(reopen(), child=form(gated([]))).get_state(THREAD, subgraphs=True)
    child = parent.tasks[0].state
    assert (parent.next, parent.values["log"]) == (("child",), [])
    assert (child.next, child.values["log"]) == (("gate",), ["check"])
    assert parent.interrupts == child.interrupts != ()


def test_parent_and_child_share_a_thread_but_no_namespace(run, saver, form):
    graph = line(saver, child=form(gated([])), after=logs("after"))
    chunks = run.stream(graph, {}, THREAD, subgraphs=True)
    own = f"child:{graph.get_state(THREAD).tasks[0].id}"
    chunks += run.stream(graph, Command(resume="yes"), THREAD, subgraphs=True)
    where = {node: path for path, chunk in chunks for node in chunk if node != "__interrupt__"}
    assert where == {"check": (own,), "gate": (own,), "child": (), "after": ()}
    for namespace in ("", own):
        config = {"configurable": {"thread_id": "t", "checkpoint_ns": namespace}}
        seen = [each.config["configurable"] for each in graph.get_state_history(config)]
        assert {(s["thread_id"], s["checkpoint_ns"]) for s in seen} == {("t", namespace)}


def test_a_finished_grandchild_is_read_after_reopening(run, reopen, form):
    def build():
        return line(reopen(), team=form(line(worker=form(gated([])))))

    pause_and_resume(run, build())
    graph, config = build(), THREAD
    for _ in range(2):
        [config] = [t.state for s in graph.get_state_history(config) for t in s.tasks if t.state]
    assert re.fullmatch(r"team:\w+\|worker:\w+", config["configurable"]["checkpoint_ns"])
    state = graph.get_state(config)
    assert (state.values["log"], state.next) == (["check", "yes"], ())


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("awaits", [False, True])
def test_graphs_that_embed_each_other_are_stopped(run, maybe_saver, size, awaits):
    def calls(index):
        async def acall(state):
            return await graphs[index % size].ainvoke(state)

        return acall if awaits else lambda state: graphs[index % size].invoke(state)

    graphs = [line(inner=line(again=calls(i + 1))) for i in range(size)]
    with pytest.raises(GraphRecursionError, match="50 levels"):
        run(line(maybe_saver, top=graphs[0]), {}, THREAD)


def test_the_recursion_limit_bounds_depth_too(run, form):
    graph = line(leaf=logs("leaf"))
    for _ in range(5):
        graph = line(inner=form(graph))
    assert run(graph, {}, {"recursion_limit": 5})["log"] == ["leaf"]
    with pytest.raises(GraphRecursionError, match="4 levels"):
        run(graph, {}, {"recursion_limit": 4})


def test_an_adapter_may_be_async_and_serve_sends(run, maybe_saver):
    async def to_child(item):
        await asyncio.sleep(0)
        return {"note": item}

    async def from_child(item, output):
        return {"log": [f"{item}>{output['note']}"]}

    child = line(shout=lambda s: {"note": s["note"].upper()})
    builder = StateGraph(State).add_node("each", child.as_node(to_child, from_child))
    builder.add_conditional_edges(START, lambda s: [Send("each", item) for item in "ab"])
    assert run(builder.compile(maybe_saver), {}, THREAD)["log"] == ["a>A", "b>B"]


def test_a_failed_from_child_does_not_repeat_the_child(run, saver):
    ran, outputs = [], [{"log": ["mapped"]}, {"typo": 1}]
    child = line(a=lambda s: ran.append("a"))
    graph = line(saver, child=child.as_node(lambda s: {}, lambda s, output: outputs.pop()))
    with pytest.raises(InvalidUpdateError, match="typo: int"):
        run(graph, {}, THREAD)
    assert (run(graph, None, THREAD)["log"], ran) == (["mapped"], ["a"])


def test_a_jump_s_writes_survive_a_restart(run, reopen, form):
    def build():
        child = line(a=logs("A"), wait=asks("go"), b=jumps("target", log=["B"], code="E7"))
        return desk(form(child), reopen(), target=lambda s: {"note": interrupt(s["code"])})

    run(build(), {"log": ["in"]}, THREAD)
    assert run(build(), Command(resume=1), THREAD)["__interrupt__"][0].value == "E7"
    output = run(build(), Command(resume="seen"), THREAD)
    assert (output["log"], output["code"]) == (["in", "A", "go=1", "B"], "E7")


def test_a_jump_that_passes_on_a_child_s_output_doubles_nothing(run, maybe_saver, nest):
    worker = line(work=lambda s: {"log": ["work"], "total": 1, "note": "done"})
    team = line(
        plan=lambda s: {"log": ["plan"], "total": 10},
        leave=lambda s: Command(graph=Command.PARENT, goto="target", update=worker.invoke(s)),
    )
    output = run(desk(nest(team), maybe_saver), {"log": ["in"], "total": 100}, THREAD)
    assert output == {"log": ["in", "plan", "work", "target"], "total": 111, "note": "done"}


@dataclass
class Fixed:
    log: Annotated[list[str], operator.add] = field(default_factory=list)


class Model(BaseModel):
    log: Annotated[list[str], operator.add] = []


@pytest.mark.parametrize("schema", [Fixed, Model])
def test_a_class_state_cannot_take_a_bubbled_key(schema):
    with pytest.raises(InvalidUpdateError, match=rf"(?s){schema.__name__}.*\n    code: str"):
        desk(line(a=jumps("target", code="E7")), schema=schema).invoke({})


def test_a_bubbled_key_rises_one_level_only(nest):
    inner = desk(line(a=jumps("target", code="E7")))
    assert line(inner=nest(inner)).invoke({}) == {"log": ["target"], "total": 0}


def test_parallel_children_conflict_only_on_a_double_write(run, nest):
    child = nest(line(a=lambda s: {"note": "x"}))
    output = run(fan(child=child, node=lambda s: {"data": {"y": 1}}), {"note": "", "data": {}})
    assert (output["note"], output["data"]) == ("x", {"y": 1})
    with pytest.raises(InvalidUpdateError, match="'child' and 'node' both wrote 'note'"):
        run(fan(child=child, node=lambda s: {"note": "y"}), {})


def test_the_line_that_an_undeclared_jump_prints_is_the_fix():
    child = line(a=jumps("target"))
    with pytest.raises(UndeclaredDestinationError) as caught:
        line(child=child, target=logs("target")).invoke({})
    fix = str(caught.value).splitlines()[-1].strip()
    assert fix == "builder.add_node('child', ..., destinations=('target',))"
    assert desk(child).invoke({})["log"] == ["target"]


def test_a_goto_to_a_missing_node_prints_the_line_to_add():
    with pytest.raises(UndeclaredDestinationError, match=r"builder.add_node\('gone', \.\.\.\)"):
        line(a=lambda s: Command(goto="gone")).invoke({})


class Plain(TypedDict, total=False):
    log: list[str]


class Question(TypedDict, total=False):
    note: str


def test_a_child_s_plain_key_may_feed_a_reducer_only_as_output(maybe_saver):
    with pytest.raises(GraphDefinitionError, match=r"child\.as_node\(to_child, from_child\)"):
        line(child=line(None, Plain, a=logs("a")))
    builder = StateGraph(Plain, input_schema=Question).add_node("a", logs("a"))
    graph = line(maybe_saver, child=builder.add_edge(START, "a").compile())
    assert graph.invoke({"log": ["in"]}, THREAD)["log"] == ["in", "a"]


def test_each_write_to_a_child_s_plain_key_meets_the_parent_s_reducer(maybe_saver):
    builder = StateGraph(Plain, input_schema=Question)
    builder.add_sequence([("a", logs("a")), ("b", logs("b"))]).add_edge(START, "a")
    graph = line(maybe_saver, child=builder.compile())
    assert graph.invoke({"log": ["in"]}, THREAD)["log"] == ["in", "a", "b"]


def test_a_wrapper_s_changed_calls_get_only_their_own_results(run, reopen):
    ran, order = [], ["a", "b"]
    child = line(work=lambda s: ran.append(s["note"]) or {"log": [s["note"].upper()]})

    def wrap(state):
        results = [child.invoke({"note": note})["log"][0] for note in order]
        interrupt("go on?")
        return {"log": results}

    run(line(reopen(), wrap=wrap), {}, THREAD)
    order[:] = ["c", "b", "a", "a"]
    assert run(line(reopen(), wrap=wrap), Command(resume=1), THREAD)["log"] == list("CBAA")
    assert ran == ["a", "b", "c", "a"]


@pytest.mark.parametrize("last", ["c", "b"])
def test_a_call_that_a_wrapper_no_longer_makes_leaves_no_pause(run, saver, last):
    notes = ["a", "b"]
    child = line(ask=lambda s: {"log": [interrupt(s["note"])]})

    async def wrap(state):
        outputs = await asyncio.gather(*(child.ainvoke({"note": note}) for note in notes))
        return {"log": [output["log"][0] for output in outputs]}

    graph = line(saver, wrap=wrap)
    first, _ = run(graph, {}, THREAD)["__interrupt__"]
    notes[1] = "c"
    [pause] = run(graph, Command(resume={first.id: "A"}), THREAD)["__interrupt__"]
    assert pause.value == "c"
    assert [request.id for request in saver.pending()] == [pause.id]
    notes[1] = last
    [pause] = run(graph, None, THREAD)["__interrupt__"]
    assert (pause.value, graph.get_state(THREAD).interrupts) == (last, (pause,))
    assert run(graph, Command(resume="Z"), THREAD)["log"] == ["A", "Z"]
