"""Agents, supervisors, chats and the models that they call."""

from . import records, state_keys
from .agent import Agent, Supervisor
from .chat.chat import Chat
from .chat.events import (
    DetailEvent,
    DoneEvent,
    Event,
    HandoffEvent,
    PausedEvent,
    ProgressEvent,
    TextEvent,
    TextResetEvent,
)
from .chat.replies import Reply, TurnUsage
from .chat.view import ChatView
from .handoffs import Handoff
from .limits import LimitError, Limits
from .loop.model_node import OutputError
from .models import (
    ContentFilterError,
    ContextLengthError,
    FallbackModel,
    MalformedReplyError,
    Model,
    ModelConfigError,
    ModelError,
    ModelListener,
    ModelRequest,
    ModelUnavailableError,
    OpenAIModel,
    OutputLengthError,
    OutputSpec,
    RefusalError,
    ToolSpec,
)

__all__ = [
    "Agent",
    "Chat",
    "ChatView",
    "ContentFilterError",
    "ContextLengthError",
    "DetailEvent",
    "DoneEvent",
    "Event",
    "FallbackModel",
    "Handoff",
    "HandoffEvent",
    "LimitError",
    "Limits",
    "Model",
    "ModelConfigError",
    "ModelError",
    "ModelListener",
    "MalformedReplyError",
    "ModelRequest",
    "ModelUnavailableError",
    "OpenAIModel",
    "OutputError",
    "OutputLengthError",
    "OutputSpec",
    "PausedEvent",
    "ProgressEvent",
    "RefusalError",
    "Reply",
    "Supervisor",
    "TextEvent",
    "TextResetEvent",
    "ToolSpec",
    "TurnUsage",
    "records",
    "state_keys",
]
