"""Tools: what a model may call, and the rules under which a call runs."""

from typing import TYPE_CHECKING

from ..core import Approve, Reject, lazy_exports
from .adapted import AdaptedTool
from .agent_outputs import outputs, outputs_in
from .approvals.consent import is_repeat, was_asked
from .arguments import Arguments, parse_edit
from .calls.batch import run_calls
from .calls.conflicts import check_writers
from .calls.duplicates import distinct_calls
from .calls.host import Host
from .calls.invoking import around_calls
from .calls.late_writes import TurnWrites, fetch_owed, keep_late_write, owed, take_late_writes
from .calls.marks import mask_changes
from .calls.outcomes import (
    NOT_DONE,
    NOT_HANDED,
    NOT_KEPT,
    NOT_RUN,
    NOT_TAKEN,
    Outcome,
    outcome_of,
    parts_told,
    take_answer,
    tell,
)
from .calls.run import run_call
from .collecting import by_name, methods_of
from .context import ReadOnly, ToolContext, agent_name, tool_context
from .definition import (
    VALID_NAME,
    Tool,
    ToolOptions,
    check_name,
    is_switch,
    problem_in_approver,
    tool,
    wrapped_tool,
)
from .errors import (
    EndTurn,
    ErrorResult,
    MCPServerError,
    NotAllowedError,
    NotEnabledError,
    ToolError,
    ToolInvocationError,
)
from .records import TOOL, call_in, calls_of, late_results
from .results.mcp_result import MCPResult
from .schema import literals
from .schema.forms import Form, form_of
from .schema.injection import source_by_type
from .schema.parameters import Parsed
from .schema.scalars import Scalar, ScalarForm
from .schema.signature import fields_with_factories, hint_of, parse_fields
from .schema.validation import faults, parse_form, validate_model
from .switches import Switches, no_such_tool

if TYPE_CHECKING:
    from .mcp.json_schema import JSONSchema
    from .mcp.server import MCPServer
    from .node.dialect import Dialect
    from .node.host import GraphHost, enabled_in_graph
    from .node.replies import run_reply
    from .node.tool_node import ToolNode, tools_condition
    from .node.unfinished_calls import close_calls
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Dialect": ".node.dialect",
            "GraphHost": ".node.host",
            "enabled_in_graph": ".node.host",
            "run_reply": ".node.replies",
            "ToolNode": ".node.tool_node",
            "tools_condition": ".node.tool_node",
            "close_calls": ".node.unfinished_calls",
            "JSONSchema": ".mcp.json_schema",
            "MCPServer": ".mcp.server",
        },
    )

__all__ = [
    "NOT_DONE",
    "NOT_HANDED",
    "NOT_KEPT",
    "NOT_RUN",
    "NOT_TAKEN",
    "TOOL",
    "VALID_NAME",
    "AdaptedTool",
    "Approve",
    "Arguments",
    "Dialect",
    "ErrorResult",
    "GraphHost",
    "Parsed",
    "ToolInvocationError",
    "ToolOptions",
    "close_calls",
    "enabled_in_graph",
    "run_reply",
    "parse_fields",
    "fields_with_factories",
    "EndTurn",
    "Form",
    "Host",
    "JSONSchema",
    "MCPServer",
    "MCPServerError",
    "NotAllowedError",
    "NotEnabledError",
    "Switches",
    "is_switch",
    "no_such_tool",
    "Outcome",
    "ReadOnly",
    "Reject",
    "Scalar",
    "ScalarForm",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolNode",
    "TurnWrites",
    "agent_name",
    "around_calls",
    "by_name",
    "call_in",
    "calls_of",
    "check_name",
    "problem_in_approver",
    "check_writers",
    "distinct_calls",
    "faults",
    "hint_of",
    "was_asked",
    "wrapped_tool",
    "fetch_owed",
    "form_of",
    "is_repeat",
    "keep_late_write",
    "late_results",
    "methods_of",
    "mask_changes",
    "outcome_of",
    "outputs",
    "outputs_in",
    "owed",
    "parse_edit",
    "literals",
    "parse_form",
    "run_call",
    "run_calls",
    "source_by_type",
    "take_answer",
    "parts_told",
    "MCPResult",
    "take_late_writes",
    "tell",
    "tool",
    "tool_context",
    "tools_condition",
    "validate_model",
]
