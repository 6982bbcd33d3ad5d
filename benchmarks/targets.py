"""The rows of the report, and the checks that judge them against their targets."""

from dataclasses import dataclass, field

NAMES = {
    "ours": "handoffgraph",
    "agent_framework": "Agent Framework",
    "agno": "Agno",
    "langgraph": "LangGraph",
    "openai_agents": "openai-agents",
    "pydantic_ai": "pydantic-ai",
    "bare": "Floor",
    "sdk": "OpenAI SDK",
}


@dataclass
class Check:
    text: str
    met: bool

    def __str__(self):
        return f"{self.text}: {'met' if self.met else '**missed**'}"


@dataclass
class Row:
    """A line in one of the report's tables. A `note` stands in place of checks.

    `cells` has, for each system, `cpu` and `wall`; or one of `mb`, `bytes`, `ms`, `count`, and
    `added` to a floor; or two such cells, `small` and `large`. Times are in milliseconds.
    """

    table: str
    title: str
    cells: dict[str, dict] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    note: str = ""


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compare(cells, peers, measure="cpu", among="the best peer"):
    """Returns what the best of `peers` costs as a multiple of ours, and the same in words."""
    best = min(peers, key=lambda peer: cells[peer][measure])
    ratio = cells[best][measure] / cells["ours"][measure]
    how = {"cpu": "", "wall": " in wall time", "mb": " in memory"}[measure]
    who = NAMES[best] + (f", {among}" if len(peers) > 1 else "")
    return ratio, f"{number(ratio)}x{how} against {who}"


def faster(cells, peers, target, **how):
    """The best of `peers` must cost at least `target` times what we do."""
    ratio, words = compare(cells, peers, **how)
    return Check(f"{words} (at least {target}x)", ratio >= target)


def at_most(value, unit, limit):
    return Check(f"{number(value)}{unit} (at most {limit:,})", value <= limit)


def under(value, unit, limit):
    return Check(f"{number(value)}{unit} (under {limit:,})", value < limit)


def growth(title, cells, limit, measure="cpu"):
    """Returns a row in which our large case may cost `limit` times our small one."""
    ratio = cells["ours"]["large"][measure] / cells["ours"]["small"][measure]
    return Row("growth", title, cells, [at_most(ratio, "x", limit)])
