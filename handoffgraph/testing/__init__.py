"""Test agents: scripted models, mocks of providers, crash tests, replays and simulated customers.

The pytest fixture `no_real_models` is in `plugin`, which pytest loads by itself.
"""

from ..tools import tool_context
from .case_files import read_cases
from .clock import Clock
from .contracts import assert_contract
from .crashes import CrashRun, crash_test
from .faults import Faults
from .mock import mock_openai
from .models import FunctionModel, ScriptedModel
from .replay import DivergenceError, ReplayModel
from .simulation import (
    CONFIRM,
    END_CHAT,
    Case,
    CaseResult,
    Expect,
    ExpectedCall,
    Line,
    Problem,
    Report,
    SimulationInterrupted,
    Trial,
    asimulate,
    simulate,
)
from .steps import ScriptError, call, say

__all__ = [
    "CONFIRM",
    "END_CHAT",
    "Case",
    "CaseResult",
    "Clock",
    "CrashRun",
    "DivergenceError",
    "Expect",
    "ExpectedCall",
    "Faults",
    "FunctionModel",
    "Line",
    "Problem",
    "ReplayModel",
    "Report",
    "ScriptError",
    "ScriptedModel",
    "SimulationInterrupted",
    "Trial",
    "asimulate",
    "assert_contract",
    "call",
    "crash_test",
    "mock_openai",
    "read_cases",
    "say",
    "simulate",
    "tool_context",
]
