"""Draws a dot for each peer, at its cost as a multiple of ours."""

import matplotlib
from matplotlib.figure import Figure
from targets import NAMES

STYLES = {
    "agent_framework": "C3P",
    "agno": "C5v",
    "langgraph": "C0o",
    "openai_agents": "C1s",
    "pydantic_ai": "C2^",
    "sdk": "C4D",
}


def draw(rows, path):
    rows = [row for row in rows if _compares_cpu(row)]
    figure = Figure(figsize=(10, 1.8 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for peer, style in STYLES.items():
        dots = [
            (row.cells[peer]["cpu"] / row.cells["ours"]["cpu"], place)
            for place, row in enumerate(rows)
            if peer in row.cells
        ]
        if dots:
            axes.plot(*zip(*dots, strict=True), style, label=NAMES[peer])
    axes.axvline(1, color="black", label=NAMES["ours"])
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("CPU time, as a multiple of handoffgraph's")
    axes.set_yticks(range(len(rows)), [row.title.replace("`", "") for row in rows])
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _compares_cpu(row):
    return bool(row.checks) and len(row.cells) > 1 and "cpu" in row.cells["ours"]
