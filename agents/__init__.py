"""Agents, supervisors, chats and the models that they call."""

from typing import TYPE_CHECKING

from ..core import lazy_exports
from . import records, state_keys
from .agent import Agent, Supervisor
from .chat.arrivals import Arrival, known_arrivals
from .chat.audience import Subscriber
from .chat.chat import Chat
from .chat.events import (
    CitationsEvent,
    DetailEvent,
    DoneEvent,
    Event,
    HandoffEvent,
    NoteEvent,
    PausedEvent,
    ProgressEvent,
    TextEvent,
    TextResetEvent,
)
from .chat.inputs import ChatInput
from .chat.replies import Reply, TurnUsage, still_queued
from .handoffs import Handoff
from .limits import LimitError, Limits
from .loop.typed_answers import OutputError
from .models import (
    ContentFilterError,
    ContextLengthError,
    HostedTool,
    MalformedReplyError,
    Model,
    ModelConfigError,
    ModelError,
    ModelListener,
    ModelRequest,
    ModelUnavailableError,
    OutputLengthError,
    OutputSpec,
    Price,
    RefusalError,
    ToolSpec,
    UnsupportedPartError,
)
from .staff import Staff, StaffHold, hold_of
from .staff_words import is_unanswered
from .team.settings import is_graph_agent

if TYPE_CHECKING:
    from .chat.host import ChatHost, ForwardingChat, all_calls, codec_of, masks_of, members_of
    from .chat.tool_calls import TurnCall
    from .chat.view import ChatView, ShownMessage, ShownNote, ShownPause, history_of
    from .models import AnthropicModel, FallbackModel, OpenAIModel
    from .redaction.guard import Redact
    from .team.people import holders_in, peers_in, roles_in
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "ChatHost": ".chat.host",
            "ForwardingChat": ".chat.host",
            "all_calls": ".chat.host",
            "codec_of": ".chat.host",
            "masks_of": ".chat.host",
            "members_of": ".chat.host",
            "TurnCall": ".chat.tool_calls",
            "ChatView": ".chat.view",
            "ShownMessage": ".chat.view",
            "ShownNote": ".chat.view",
            "ShownPause": ".chat.view",
            "history_of": ".chat.view",
            "holders_in": ".team.people",
            "peers_in": ".team.people",
            "roles_in": ".team.people",
            "Redact": ".redaction.guard",
            "FallbackModel": ".models",
            "AnthropicModel": ".models",
            "OpenAIModel": ".models",
        },
    )

__all__ = [
    "Agent",
    "AnthropicModel",
    "Chat",
    "Arrival",
    "ChatHost",
    "ChatInput",
    "ChatView",
    "ContentFilterError",
    "ContextLengthError",
    "CitationsEvent",
    "DetailEvent",
    "DoneEvent",
    "Event",
    "FallbackModel",
    "ForwardingChat",
    "Handoff",
    "HandoffEvent",
    "HostedTool",
    "LimitError",
    "Limits",
    "MalformedReplyError",
    "Model",
    "ModelConfigError",
    "ModelError",
    "ModelListener",
    "ModelRequest",
    "ModelUnavailableError",
    "NoteEvent",
    "OpenAIModel",
    "OutputError",
    "OutputLengthError",
    "OutputSpec",
    "PausedEvent",
    "ProgressEvent",
    "Price",
    "Redact",
    "RefusalError",
    "UnsupportedPartError",
    "Reply",
    "ShownMessage",
    "ShownNote",
    "ShownPause",
    "Staff",
    "StaffHold",
    "Subscriber",
    "Supervisor",
    "TextEvent",
    "TextResetEvent",
    "ToolSpec",
    "TurnCall",
    "TurnUsage",
    "all_calls",
    "codec_of",
    "history_of",
    "hold_of",
    "holders_in",
    "is_graph_agent",
    "is_unanswered",
    "masks_of",
    "members_of",
    "known_arrivals",
    "records",
    "peers_in",
    "roles_in",
    "state_keys",
    "still_queued",
]
