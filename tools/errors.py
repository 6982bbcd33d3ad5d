"""What tools and guardrails raise."""

from ..core import HandoffgraphError, NotAllowedError, ToolError

__all__ = ["EndTurn", "ErrorResult", "MCPServerError", "NotAllowedError", "ToolError"]


class ErrorResult(ToolError):
    """A failure in words that someone else wrote, which pass `after_tool` as a result does."""

    declines = False  # a server words any error so, also one that came after its effect


class EndTurn(HandoffgraphError):
    """From a guardrail or a tool: the agent stops, and `text` is its answer."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text


class MCPServerError(HandoffgraphError):
    """An MCP server could not be reached. No tool was called."""

    raised_by: object = None
    """The function of the MCP tool that it kept from being sent, if it did."""
