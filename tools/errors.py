"""What tools and guardrails raise."""

from ..core import HandoffgraphError, NotAllowedError, ToolError

__all__ = [
    "EndTurn",
    "ErrorResult",
    "MCPServerError",
    "NotAllowedError",
    "NotEnabledError",
    "ToolError",
]


class ErrorResult(ToolError):
    """A failure in words that are not the tool's own. They pass `after_tool`, as a result does."""

    declines = False  # a server reports any error this way, also one that came after its effect

    def __init__(self, result: object) -> None:
        super().__init__(result)
        self.result = result


class ToolInvocationError(ToolError):
    """A model sent a LangChain tool arguments that are invalid. The tool did not run."""


class EndTurn(HandoffgraphError):
    """Raise this in a guardrail or a tool to stop the agent, with `text` as its answer.

    Args:
        text: The agent's answer, in place of one from its model.

    Attributes:
        text: That answer.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text


class NotEnabledError(HandoffgraphError):
    """A run has stopped because an `enabled` did not say whether it may go on, or said no.

    Either the function raised or returned neither True nor False, or the top agent is off. What
    it guards has not run, and an approval is not used up. Resume the run once that is mended.
    """

    fatal = True


class MCPServerError(HandoffgraphError):
    """An MCP server could not be reached. No tool was called."""

    raised_by: object = None
    """The function of the MCP tool that it kept from being sent, if it did."""
