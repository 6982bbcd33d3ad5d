"""Model providers: the protocol, its errors, and the adapter for OpenAI-compatible servers."""

from .base import (
    NOTE,
    Attempt,
    ContentFilterError,
    ContextLengthError,
    MalformedReplyError,
    Model,
    ModelConfigError,
    ModelError,
    ModelListener,
    ModelRequest,
    ModelUnavailableError,
    OutputLengthError,
    OutputSpec,
    RefusalError,
    ToolSpec,
    model_name,
)
from .fallback import FallbackModel
from .openai_model import OpenAIModel

__all__ = [
    "NOTE",
    "Attempt",
    "ContentFilterError",
    "ContextLengthError",
    "FallbackModel",
    "MalformedReplyError",
    "Model",
    "ModelConfigError",
    "ModelError",
    "ModelListener",
    "ModelRequest",
    "ModelUnavailableError",
    "OpenAIModel",
    "OutputLengthError",
    "OutputSpec",
    "RefusalError",
    "ToolSpec",
    "model_name",
]
