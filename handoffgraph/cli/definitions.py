"""`draw` and `check`, which run nothing and so need no model."""

from typing import Annotated

from typer import Option

from .. import Agent, Boundary, CompiledGraph
from ..hosting import needs_model
from .loading import load_app, never_run
from .options import App, Json
from .output import dump, plain, raw, table, write


def draw(
    app: App,
    depth: Annotated[int, Option(min=0, help="How many levels of children to open.")] = 0,
) -> None:
    """Print a team or a graph as Mermaid."""
    # Our own drawing escapes names. A graph over LangChain would give that library's.
    diagram = CompiledGraph.get_graph(_graph(load_app(app)), xray=depth).draw_mermaid()
    raw("\n".join(map(plain, diagram.split("\n"))))


def check(app: App, as_json: Json = False) -> None:
    """Find definition errors, and list what crosses each boundary."""
    found = load_app(app)
    boundaries = _graph(found).boundaries()
    if as_json:
        return dump([{"child": path, **each._asdict()} for path, each in boundaries.items()])
    table(
        ("CHILD", "FORM", "SHARED", "PARENT ONLY", "PRIVATE"),
        [_row(path, boundary) for path, boundary in boundaries.items()],
        "It has no children, and so no boundaries.",
    )
    write(f"{app} has no definition errors.", "green")
    if isinstance(found, Agent) and needs_model(found):
        write("It has no model, so running it takes --model NAME.")


def _row(path: str, boundary: Boundary) -> tuple[str, ...]:
    form, *groups_of_keys = boundary
    return (path, form, *(", ".join(keys) for keys in groups_of_keys))


def _graph(app: Agent | CompiledGraph) -> CompiledGraph:
    app = never_run(app)
    if isinstance(app, CompiledGraph):
        return app
    app.chat()  # stricter than compile(), which lets a handoff name a node of some outer graph
    return app.compile(peers=True)
