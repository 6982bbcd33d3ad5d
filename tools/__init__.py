"""Tools: what a model may call, and the rules under which a call runs."""

from .approvals import Approve, Reject, is_repeat, late_results
from .arguments import parse as parse_arguments
from .calls import Host, run_call
from .context import ReadOnly, ToolContext, agent_name, tool_context
from .errors import EndTurn, MCPServerError, NotAllowedError, ToolError
from .mcp import MCPServer
from .node import NOT_TAKEN, ToolNode, check_writers, outputs, take_answer, tools_condition
from .outcomes import NOT_RUN, Outcome, outcome_of
from .parameters import faults, parse_model, validate_model
from .tool import VALID_NAME, Tool, by_name, check_name, methods_of, takes, tool

__all__ = [
    "Approve",
    "EndTurn",
    "Host",
    "MCPServer",
    "MCPServerError",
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
    "VALID_NAME",
    "agent_name",
    "by_name",
    "check_name",
    "check_writers",
    "faults",
    "is_repeat",
    "late_results",
    "methods_of",
    "outcome_of",
    "outputs",
    "parse_arguments",
    "parse_model",
    "validate_model",
    "run_call",
    "take_answer",
    "takes",
    "tool",
    "tool_context",
    "tools_condition",
]
