"""The journal entries of tool calls."""

from ..core import effects

TOOL = effects.declare(
    effects.Kinds("tool_start", "tool_end", "tool_pause", "tool_late", "tool_repeat")
)
"""The kinds of entry that a tool call makes."""
