"""Test agents offline: scripted models, and a mock of OpenAI's API that serves them."""

from ..tools import tool_context
from .contracts import assert_contract
from .crashes import CrashRun, crash_test
from .mock import mock_openai
from .models import FunctionModel, ScriptedModel
from .replay import DivergenceError, ReplayModel
from .steps import ScriptError, call, say

__all__ = [
    "CrashRun",
    "DivergenceError",
    "FunctionModel",
    "ReplayModel",
    "ScriptError",
    "ScriptedModel",
    "assert_contract",
    "call",
    "crash_test",
    "mock_openai",
    "say",
    "tool_context",
]
