"""A state that declares no keys is one value: a write replaces it, or goes through its reducer."""

import dataclasses
import operator
from typing import Annotated, Any, Generic, TypedDict, TypeVar

import pytest
from graph_kit import THREAD, State, fan, line
from hypothesis import given, settings
from hypothesis import strategies as st

from handoffgraph import (
    START,
    AIMessage,
    Approve,
    Command,
    GraphDefinitionError,
    InMemorySaver,
    InvalidInputError,
    InvalidUpdateError,
    Overwrite,
    Send,
    StateGraph,
    ToolCall,
    ToolMessage,
    ToolNode,
    add_messages,
    interrupt,
    tool,
    tools_condition,
)

Log = Annotated[list, operator.add]
Merged = Annotated[dict, operator.or_]


class Plain(TypedDict, total=False):
    a: int
    b: int


@dataclasses.dataclass
class Item:
    cents: int


def returns(value):
    return lambda state: value


@pytest.mark.parametrize(
    ("schema", "first", "write", "last"),
    [
        (dict, {"a": 1}, {"b": 2}, {"b": 2}),
        (dict, {"a": 1}, {}, {}),
        (dict, {"a": 1}, None, {"a": 1}),
        (dict[str, Any], {}, Command(update={"b": 2}), {"b": 2}),
        (int, 1, 0, 0),
        (Merged, {"a": 1}, {"b": 2}, {"a": 1, "b": 2}),
        (Annotated[int, operator.add], 0, 2, 2),
        (Log, [1], [{"a": 1}, ("b", 2)], [1, {"a": 1}, ("b", 2)]),
        (Log, [1], [Command(update=[2]), [3]], [1, 2, 3]),
        (Log, [1], Overwrite([2]), [2]),
        (Log, [1], {"__overwrite__": [2]}, [2]),
        (Annotated[list[Item], operator.add], [], [Item(5)], [Item(5)]),
    ],
)
def test_a_write_is_the_whole_value(run, reopen, schema, first, write, last):
    assert run(line(reopen(), schema, a=returns(write)), first, THREAD) == last
    assert line(reopen(), schema, a=returns(write)).get_state(THREAD).values == last


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.lists(st.integers() | st.dictionaries(st.text(), st.none()))))
def test_one_value_ends_as_one_key_would(writes):
    whole = {f"n{place}": returns(write) for place, write in enumerate([None, *writes])}
    keyed = {name: returns({"log": node(None) or []}) for name, node in whole.items()}
    for build in (line, fan):
        expected = build(None, State, **keyed).invoke({"log": [0]})["log"]
        assert build(InMemorySaver(), Log, **whole).invoke([0], THREAD) == expected


def test_streams_and_history_show_the_value_itself(run, saver):
    graph = line(saver, Log, a=returns([2]), b=returns([]), c=returns(None))
    modes = ["values", "updates", "checkpoints"]
    chunks = run.stream(graph, [1], THREAD, stream_mode=modes)
    values, updates, checkpoints = ([each for at, each in chunks if at == mode] for mode in modes)
    assert values == [[1], [1, 2], [1, 2]]
    assert updates == [{"a": [2]}, {"b": []}, {"c": None}]
    history = list(graph.get_state_history(THREAD))[::-1]
    assert [each.values for each in history] == [each["values"] for each in checkpoints]
    assert (history[1].values, history[1].tasks[0].result) == ([1], [2])


@pytest.mark.parametrize(
    ("schema", "first", "shown"), [(dict, {"a": 1}, {"a": 1}), (int, 1, {}), (Log, [1], {})]
)
def test_a_pause_an_edit_and_a_restart(run, reopen, schema, first, shown):
    def graph():
        return line(reopen(), schema, a=lambda state: interrupt(state))

    paused = run(graph(), first, THREAD)
    assert paused.pop("__interrupt__")[0].value == first
    assert paused == shown
    graph().update_state(THREAD, Overwrite(first))
    done = run(graph(), Command(resume=first), THREAD, version="v2")
    assert done.value == ([1, 1] if schema is Log else first)


def test_nodes_routers_and_sends_get_a_copy_of_the_value(run, maybe_saver):
    def spoil(state: Plain):
        state.append("spoilt")

    builder = StateGraph(Log).add_node(spoil).add_node("twice", lambda number: [2 * number])
    builder.add_conditional_edges("spoil", lambda state: [Send("twice", each) for each in state])
    graph = builder.add_edge(START, "spoil").compile(maybe_saver)
    assert run(graph, [1, 2], THREAD) == [1, 2, 2, 4]


@pytest.mark.parametrize("by_command", [False, True])
@pytest.mark.parametrize("is_approved", [False, True])
def test_each_call_in_a_list_of_messages_gets_one_result(run, reopen, by_command, is_approved):
    @tool(approval=True)
    def pay():
        """Pay."""
        return Command(update=[ToolMessage("Paid.", tool_call_id="1")]) if by_command else "Paid."

    def graph():
        request = AIMessage("", tool_calls=[ToolCall("1", "pay", "{}")])
        builder = StateGraph(Annotated[list, add_messages]).add_node("ask", returns(request))
        builder.add_node(ToolNode([pay])).add_conditional_edges("ask", tools_condition)
        return builder.add_edge(START, "ask").compile(reopen())

    run(graph(), ("user", "Pay."), THREAD)
    if is_approved:
        run(graph(), Command(resume=Approve(), role="operator"), THREAD)
    graph().cancel(THREAD)
    if not is_approved:
        graph().update_state(THREAD, [])
    _, _, result = graph().get_state(THREAD).values
    assert (result.tool_call_id, result.text == "Paid.") == ("1", is_approved)


def test_a_childs_writes_arrive_once_across_a_restart(run, reopen):
    def graph():
        child = line(None, Log, a=returns(["a"]), b=lambda state: [interrupt(state)])
        return line(reopen(), Log, child=child)

    assert run(graph(), [1], THREAD)["__interrupt__"][0].value == [1, "a"]
    assert run(graph(), Command(resume="b"), THREAD) == [1, "a", "b"]


@pytest.mark.parametrize("outer", [dict, Plain])
@pytest.mark.parametrize("inner", [dict, Plain])
def test_a_dict_and_declared_keys_nest_either_way(run, reopen, nest, outer, inner):
    runs = []

    def graph():
        def add(state):
            return {**state, "b": state["a"] + interrupt("?")}

        child = line(None, inner, first=runs.append, add=add)
        return line(reopen(), outer, child=nest(child))

    run(graph(), {"a": 1}, THREAD)
    assert run(graph(), Command(resume=2), THREAD) == {"a": 1, "b": 3}
    assert runs == [{"a": 1}]


def test_a_jump_brings_the_childs_writes_and_its_own(run, nest, maybe_saver):
    jump = Command(graph=Command.PARENT, goto="last", update=["jump"])
    child = line(None, Log, a=returns(["a"]), b=returns(jump))
    builder = StateGraph(Log).add_node("child", nest(child), destinations=["last"])
    graph = (
        builder.add_node("last", returns(["last"])).add_edge(START, "child").compile(maybe_saver)
    )
    assert run(graph, [1], THREAD) == [1, "a", "jump", "last"]


def test_a_wrapper_cannot_add_the_parents_value_again(run):
    child = line(None, Log, a=returns(["a"]))
    with pytest.raises(InvalidUpdateError, match="Write only what the child added"):
        run(line(None, Log, call=lambda state: child.invoke(state)), [1])
    with pytest.raises(InvalidUpdateError, match="Write only what the child added"):
        run(line(call=lambda state: {"log": child.invoke(state["log"])}), {"log": ["x"]})
    graph = line(None, Log, call=lambda state: child.invoke(state)[len(state) :])
    assert run(graph, [1]) == [1, "a"]


def test_a_dict_child_cannot_add_a_parents_key_again(run):
    child = line(None, dict, a=lambda state: {"log": [*state["log"], "a"]})
    with pytest.raises(GraphDefinitionError, match="as_node"):
        line(child=child)
    with pytest.raises(InvalidUpdateError, match="whole 'log'"):
        run(line(call=lambda state: child.invoke(state)), {"log": ["x"]})


def test_a_reducer_gets_only_the_keys_that_a_child_wrote(run):
    sums = Annotated[dict, lambda old, new: old | {k: old.get(k, 0) + v for k, v in new.items()}]
    child = line(None, Plain, a=returns({"b": 2}))
    assert run(line(None, sums, call=lambda state: child.invoke(state)), {"a": 1}) == {
        "a": 1,
        "b": 2,
    }


def test_adapters_give_and_get_the_value_itself(run, maybe_saver):
    child = line(None, int, a=lambda number: number + 1)
    node = child.as_node(lambda state: state["a"], lambda state, number: {"b": number})
    assert run(line(maybe_saver, Plain, child=node), {"a": 1}, THREAD) == {"a": 1, "b": 2}
    with pytest.raises(GraphDefinitionError, match="share no keys"):
        line(None, Plain, child=child)


def test_what_needs_keys_is_refused():
    with pytest.raises(InvalidUpdateError, match="both wrote the whole state"):
        fan(None, dict, a=returns({"a": 1}), b=returns({"b": 1})).invoke({})
    with pytest.raises(GraphDefinitionError, match="no keys"):
        StateGraph(dict, output_schema=Plain)
    with pytest.raises(InvalidInputError, match="output_keys"):
        line(None, dict, a=returns(None)).invoke({}, output_keys="a")


def test_a_generic_class_keeps_its_keys():
    T = TypeVar("T")

    class Pair(TypedDict, Generic[T]):
        a: T
        b: T

    assert line(None, Pair[int], a=returns({"b": 2})).invoke({"a": 1}) == {"a": 1, "b": 2}

    class Half(TypedDict, Generic[T]):
        b: T

    builder = StateGraph(Pair[int], input_schema=Pair[int], output_schema=Half[int])
    builder.add_node("a", lambda half: {"b": len(half)}, input_schema=Half[int])
    assert builder.add_edge(START, "a").compile().invoke({"a": 5, "b": 5}) == {"b": 1}


def test_its_json_schema_is_the_values():
    graph = line(None, Annotated[list[int], operator.add], a=returns(None))
    assert graph.get_input_jsonschema()["items"] == {"type": "integer"}


@pytest.mark.parametrize("base", [dict, object])
def test_any_class_with_annotations_declares_keys(run, reopen, base):
    class Basket(base):
        items: Annotated[list[Item], operator.add]
        owner: str

    def add(state: Basket):
        return {"items": [Item(len(state["owner"]))]}

    done = run(line(reopen(), Basket, a=add), {"items": [Item(1)], "owner": "ann"}, THREAD)
    assert done == {"items": [Item(1), Item(3)], "owner": "ann"}


def test_a_dict_keeps_a_key_that_is_named_like_the_engines_own():
    assert line(None, dict, a=lambda state: {"__root__": 1}).invoke({}) == {"__root__": 1}
