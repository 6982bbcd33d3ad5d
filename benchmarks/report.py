"""Judges measurements against their targets, and shows them as tables and a chart."""

import os
import platform
import sqlite3
from dataclasses import dataclass, field
from importlib.metadata import version

NAMES = {
    "ours": "handoffgraph",
    "agno": "Agno",
    "agent_framework": "Agent Framework",
    "langgraph": "LangGraph",
    "openai_agents": "openai-agents",
    "pydantic_ai": "pydantic-ai",
    "bare": "Floor",
    "sdk": "OpenAI SDK",
}
PACKAGES = (
    "handoffgraph",
    "langgraph",
    "langgraph-supervisor",
    "langgraph-checkpoint-sqlite",
    "openai-agents",
    "pydantic-ai-slim",
    "openai",
)
HTTP_PACKAGES = (
    "handoffgraph",
    "agno",
    "agent-framework-core",
    "agent-framework-openai",
    "langgraph",
    "langchain",
    "langchain-openai",
    "openai-agents",
    "pydantic-ai-slim",
    "openai",
    "aiohttp",
)
MARKERS = ("<!-- results -->", "<!-- /results -->")
HTTP_MARKERS = ("<!-- http-results -->", "<!-- /http-results -->")


@dataclass
class Check:
    text: str
    met: bool

    def __str__(self):
        return f"{self.text}: {'met' if self.met else '**missed**'}"


@dataclass
class Row:
    """`cells` has, for each system, `cpu` and `wall`, or `mb`, or `ms`, or `added` to a floor.

    Times are in milliseconds. A `note` stands in place of checks, in a row that has no target.
    """

    title: str
    cells: dict[str, dict[str, float]]
    checks: list[Check] = field(default_factory=list)
    note: str = ""


@dataclass
class HttpResults:
    """The rows of three tables, and the `conditions` that make their figures comparable."""

    headline: list[Row] = field(default_factory=list)
    crowd: list[Row] = field(default_factory=list)
    by_setup: list[Row] = field(default_factory=list)
    conditions: list[Check] = field(default_factory=list)


def compare(cells, peers, measure="cpu"):
    """Returns what the best of `peers` costs as a multiple of ours, and the same in words."""
    best = min(peers, key=lambda peer: cells[peer][measure])
    ratio = cells[best][measure] / cells["ours"][measure]
    how = {"cpu": "", "wall": " in wall time", "mb": " in memory"}[measure]
    who = NAMES[best] + (", the best peer" if len(peers) > 1 else "")
    return ratio, f"{_number(ratio)}x against {who}{how}"


def faster(cells, peers, target, measure="cpu"):
    """The best of `peers` must cost at least `target` times what we do."""
    ratio, words = compare(cells, peers, measure)
    return Check(f"{words} (at least {target}x)", ratio >= target)


def growth(value, unit, limit):
    return Check(f"{_number(value)}{unit} (at most {limit})", value <= limit)


def table(rows):
    checks = [check for row in rows for check in row.checks]
    parts = [
        "Times are milliseconds of CPU, with wall time in brackets.",
        _grid(rows, "Target"),
        _score(checks),
        _machine(PACKAGES),
    ]
    return "\n\n".join(parts)


def http_tables(results):
    parts = []
    if results.headline:
        parts.append(
            "Milliseconds of CPU for a turn over HTTP, with wall time in brackets. "
            "Ours is async, and each peer is in its cheapest ordinary setup."
        )
        parts.append(_grid(results.headline, "Target"))
    if results.crowd:
        parts.append(
            "Many chats streaming at once, in milliseconds. The floor's delay runs from the "
            "server's write to the listener, and the others are what each system adds to that."
        )
        parts.append(_grid(results.crowd, "Compared"))
    if results.by_setup:
        parts.append("The turn in each setup, with no target.")
        parts.append(_grid(results.by_setup, "Compared"))
    parts.append("The conditions of these runs:")
    parts.append("\n".join(f"- {condition}" for condition in results.conditions))
    targets = [check for row in results.headline for check in row.checks]
    parts.append(_score(targets + results.conditions))
    parts.append(_machine(HTTP_PACKAGES))
    return "\n\n".join(parts)


def missing_markers(page):
    text = page.read_text()
    return [marker for marker in (*HTTP_MARKERS, *MARKERS) if marker not in text]


def rewrite(page, markers, results):
    begin, end = markers
    before, rest = page.read_text().split(begin)
    _, after = rest.split(end)
    page.write_text(f"{before}{begin}\n{results}\n{end}{after}")


def chart(rows, path):
    """A dot for each peer, at its cost as a multiple of ours."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.checks and len(row.cells) > 1]
    figure = Figure(figsize=(9, 1.6 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    peers = {"langgraph": "C0o", "openai_agents": "C1s", "pydantic_ai": "C2^", "sdk": "C4D"}
    for peer, style in peers.items():
        dots = [
            (_cost(row.cells[peer]) / _cost(row.cells["ours"]), place)
            for place, row in enumerate(rows)
            if peer in row.cells
        ]
        if dots:
            axes.plot(*zip(*dots, strict=True), style, label=NAMES[peer])
    axes.axvline(1, color="black", label=NAMES["ours"])
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("CPU time or size, as a multiple of handoffgraph's")
    axes.set_yticks(range(len(rows)), [row.title.replace("`", "") for row in rows])
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _grid(rows, last_heading):
    systems = [system for system in NAMES if any(system in row.cells for row in rows)]
    lines = [["Work", *(NAMES[system] for system in systems), last_heading]]
    lines.append(["---"] * len(lines[0]))
    for row in rows:
        cells = (_cell(row.cells.get(system)) for system in systems)
        verdict = "; ".join(map(str, row.checks))
        lines.append([row.title, *cells, verdict or row.note])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _score(checks):
    return f"{sum(check.met for check in checks)} of {len(checks)} checks met."


def _cost(cell):
    return cell["cpu"] if "cpu" in cell else cell["mb"]


def _cell(cell):
    if cell is None:
        return ""
    if "cpu" in cell:
        return f"{_number(cell['cpu'])} ({_number(cell['wall'])})"
    if "ms" in cell:
        return _number(cell["ms"])
    if "added" in cell:
        sign = "-" if cell["added"] < 0 else "+"
        return sign + _number(abs(cell["added"]))
    return f"{_number(cell['mb'])} MB"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _machine(names):
    packages = ", ".join(f"{name} {version(name)}" for name in names)
    return (
        f"Measured on {platform.system()} {platform.machine()} with {os.cpu_count()} cores, "
        f"Python {platform.python_version()} and SQLite {sqlite3.sqlite_version}.\n"
        f"Versions: {packages}."
    )
