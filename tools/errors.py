"""What tools and guardrails raise."""

from ..core import HandoffgraphError


class ToolError(HandoffgraphError):
    """Fails or refuses a call. Unlike that of any other error, its text reaches the model."""


class ErrorResult(ToolError):
    """A failure in words that someone else wrote, which pass `after_tool` as a result does."""


class EndTurn(HandoffgraphError):
    """From a guardrail or a tool: the agent stops, and `text` is its answer."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text


class NotAllowedError(HandoffgraphError):
    """Someone answered a request that is not theirs to answer. Nothing was changed."""


class MCPServerError(HandoffgraphError):
    """An MCP server could not be reached. No tool was called."""
