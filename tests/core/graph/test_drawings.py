import operator
import re
from typing import Annotated, Literal, TypedDict

from graph_kit import State, line, logs

from handoffgraph import END, START, Agent, Command, StateGraph, Supervisor
from handoffgraph.testing import ScriptedModel


def edges(graph, **options):
    return set(graph.get_graph(**options).edges)


def test_a_line_is_drawn_from_start_to_end():
    assert line(a=logs("a"), b=logs("b")).get_graph().draw_mermaid() == (
        "flowchart TD\n"
        '    __start__(["start"])\n    a["a"]\n    b["b"]\n    __end__(["end"])\n'
        "    __start__ --> a\n    a --> b\n    b --> __end__\n"
    )


def test_routers_joins_and_declared_destinations_are_edges():
    def decide(state) -> Command[Literal["a"]]:
        return Command(goto="a")

    builder = StateGraph(State).add_node("a", logs("a")).add_node("b", logs("b")).add_node(decide)
    builder.add_conditional_edges(START, bool, {True: "a", False: "b"})
    builder.add_edge(["a", "b"], "decide")
    assert edges(builder.compile()) == {
        (START, "a", "True", True),
        (START, "b", "False", True),
        ("a", "decide", None, False),
        ("b", "decide", None, False),
        ("decide", "a", None, True),
    }


def test_xray_opens_children_in_every_form_to_the_depth_asked():
    inner = line(leaf=logs("leaf"))
    middle = line(wrapped=lambda state: inner.invoke(state))
    graph = line(child=middle)
    assert "child:wrapped" not in graph.get_graph().nodes
    assert "child:wrapped:leaf" not in graph.get_graph(xray=1).nodes
    assert graph.get_graph(xray=True).nodes["child:wrapped:leaf"].parent == "child:wrapped"
    assert 'subgraph child ["child"]' in graph.get_graph(xray=True).draw_mermaid()


def test_a_graph_that_embeds_itself_is_drawn_and_listed_once():
    graph = line(again=lambda state: graph.invoke(state))
    assert list(graph.get_graph(xray=True).nodes) == [START, "again", END]
    assert list(graph.boundaries()) == ["again"]


def test_a_team_shows_its_delegations_and_handoffs():
    members = (Agent(name="check"), Agent(name="pay"))
    desk = Supervisor(name="desk", agents=members, handoffs=("pay",), model=ScriptedModel())
    assert edges(desk.compile()) >= {
        ("desk", "check", "ask_check", True),
        ("desk", "pay", "transfer_to_pay", True),
        ("pay", "desk", "transfer_to_desk", True),
    }


def test_names_stay_text():
    names = ["end", 'a"] --> b["x', "<img src=x>\nclick a", "%%{init}%%", "`a`", "né"]
    text = line(**dict.fromkeys(names, logs("x"))).get_graph().draw_mermaid()
    statement = r'    (\w+\(?\["(?:[\w ,.-]|#\d+;)+"\]\)?|\w+ --> \w+)'
    rows = text.splitlines()[1:]
    assert len(rows) == 2 * len(names) + 3
    assert all(re.fullmatch(statement, row) for row in rows)
    assert not re.search(r"^\s*end\b", text, re.MULTILINE)


def test_boundaries_list_each_key_as_shared_parent_only_or_private():
    class Inner(TypedDict):
        log: Annotated[list[str], operator.add]
        draft: str

    child = line(None, Inner, write=logs("x"))
    graph = line(shared=child, mapped=child.as_node(dict, lambda parent, output: {}))
    assert graph.boundaries() == {
        "shared": ("shared", ("log",), ("total", "note", "data"), ("draft",)),
        "mapped": ("adapter", (), ("log", "total", "note", "data"), ("log", "draft")),
    }
