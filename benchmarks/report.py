"""Judges measurements against their targets, and shows them as a table and a chart."""

import os
import platform
import sqlite3
from dataclasses import dataclass, field
from importlib.metadata import version

NAMES = {
    "ours": "handoffgraph",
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
BEGIN, END = "<!-- results -->", "<!-- /results -->"


@dataclass
class Check:
    text: str
    met: bool

    def __str__(self):
        return f"{self.text}: {'met' if self.met else '**missed**'}"


@dataclass
class Row:
    """`cells` has, for each system, either `cpu` and `wall` in milliseconds or `mb`."""

    title: str
    cells: dict[str, dict[str, float]]
    checks: list[Check] = field(default_factory=list)


def faster(cells, peers, target, measure="cpu"):
    """The best of `peers` must cost at least `target` times what we do."""
    best = min(peers, key=lambda peer: cells[peer][measure])
    ratio = cells[best][measure] / cells["ours"][measure]
    how = {"cpu": "", "wall": " in wall time", "mb": " in memory"}[measure]
    who = NAMES[best] + (", the best peer" if len(peers) > 1 else "")
    return Check(f"{_number(ratio)}x against {who}{how} (at least {target}x)", ratio >= target)


def growth(value, unit, limit):
    return Check(f"{_number(value)}{unit} (at most {limit})", value <= limit)


def table(rows):
    systems = [system for system in NAMES if any(system in row.cells for row in rows)]
    lines = [["Work", *(NAMES[system] for system in systems), "Target"]]
    lines.append(["---"] * len(lines[0]))
    for row in rows:
        cells = (_cell(row.cells.get(system)) for system in systems)
        lines.append([row.title, *cells, "; ".join(map(str, row.checks))])
    checks = [check.met for row in rows for check in row.checks]
    return "\n".join(
        [
            "Times are milliseconds of CPU, with wall time in brackets.\n",
            *(f"| {' | '.join(line)} |" for line in lines),
            f"\n{sum(checks)} of {len(checks)} checks met.\n\n{_machine()}",
        ]
    )


def rewrite(page, results):
    before, rest = page.read_text().split(BEGIN)
    _, after = rest.split(END)
    page.write_text(f"{before}{BEGIN}\n{results}\n{END}{after}")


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


def _cost(cell):
    return cell["cpu"] if "cpu" in cell else cell["mb"]


def _cell(cell):
    if cell is None:
        return ""
    if "cpu" in cell:
        return f"{_number(cell['cpu'])} ({_number(cell['wall'])})"
    return f"{_number(cell['mb'])} MB"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _machine():
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"Measured on {platform.system()} {platform.machine()} with {os.cpu_count()} cores, "
        f"Python {platform.python_version()} and SQLite {sqlite3.sqlite_version}.\n"
        f"Versions: {packages}."
    )
