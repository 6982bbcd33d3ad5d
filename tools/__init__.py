"""Tools: what a model may call, and the rules under which a call runs."""

from ..core import Approve, Reject
from .arguments import parse as parse_arguments
from .batch import check_writers, run_calls
from .calls import calls_of
from .consent import is_repeat
from .context import ReadOnly, ToolContext, agent_name, tool_context
from .earlier import late_results
from .errors import EndTurn, MCPServerError, NotAllowedError, ToolError
from .host import Host
from .invoking import around_calls
from .late import TurnWrites, keep_late_write, owed, take_late_writes
from .mcp import MCPServer
from .node import NOT_TAKEN, ToolNode, distinct_calls, tools_condition
from .outcomes import (
    NOT_DONE,
    NOT_HANDED,
    NOT_KEPT,
    NOT_RUN,
    Outcome,
    outcome_of,
    take_answer,
    tell,
)
from .outputs import outputs
from .parameters import faults, parse_model, validate_model
from .tool import VALID_NAME, Tool, by_name, check_name, methods_of, takes, tool

__all__ = [
    "Approve",
    "EndTurn",
    "Host",
    "MCPServer",
    "MCPServerError",
    "NOT_DONE",
    "NOT_HANDED",
    "NOT_KEPT",
    "NOT_RUN",
    "NOT_TAKEN",
    "NotAllowedError",
    "Outcome",
    "ReadOnly",
    "Reject",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolNode",
    "TurnWrites",
    "VALID_NAME",
    "agent_name",
    "around_calls",
    "by_name",
    "calls_of",
    "check_name",
    "check_writers",
    "distinct_calls",
    "faults",
    "is_repeat",
    "keep_late_write",
    "late_results",
    "methods_of",
    "outcome_of",
    "outputs",
    "owed",
    "parse_arguments",
    "parse_model",
    "run_calls",
    "take_answer",
    "take_late_writes",
    "takes",
    "tell",
    "tool",
    "tool_context",
    "tools_condition",
    "validate_model",
]
