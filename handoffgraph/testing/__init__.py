"""Test agents: scripted models, mocks of providers, crash tests, replays and simulated customers.

The pytest fixture `no_real_models` is in `plugin`, which pytest loads by itself.
"""

from typing import TYPE_CHECKING

from ..core import lazy_exports
from ..tools import tool_context
from .clock import Clock
from .contracts import assert_contract
from .crashes import CrashRun, crash_test
from .faults import Faults
from .mock import mock_openai
from .models import FunctionModel, ScriptedModel
from .replay import DivergenceError, ReplayModel
from .steps import ScriptError, call, say

if TYPE_CHECKING:
    from .case_files import read_cases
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
        require_fit,
        simulate,
    )
else:  # pytest loads this package for every run, and few of those simulate
    __getattr__ = lazy_exports(
        __name__,
        {
            "CONFIRM": ".simulation",
            "END_CHAT": ".simulation",
            "Case": ".simulation",
            "CaseResult": ".simulation",
            "Expect": ".simulation",
            "ExpectedCall": ".simulation",
            "Line": ".simulation",
            "Problem": ".simulation",
            "Report": ".simulation",
            "SimulationInterrupted": ".simulation",
            "Trial": ".simulation",
            "asimulate": ".simulation",
            "require_fit": ".simulation",
            "simulate": ".simulation",
            "read_cases": ".case_files",
        },
    )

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
    "require_fit",
    "say",
    "simulate",
    "tool_context",
]
