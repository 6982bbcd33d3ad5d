"""Chats against a simulated customer, judged and counted.

Each file imports only from those above it:

    cases           what a customer wants, and what the desk must do
    fitting         whether a case's names are its team's
    trials          one chat, and what came of it
    reports         pass^k and cost, over many trials
    hooks           the user's functions, and their failures
    customer        the side that writes to the desk
    people          operators, and whoever sends signals
    conversation    one chat, from its first line to its ending
    invariants      what holds for any desk
    judging         a case's expectations, and the user's check
    storing         copying a trial's thread to the user's saver
    running         `simulate`
"""

from .cases import Case, Expect, ExpectedCall
from .customer import CONFIRM, END_CHAT
from .fitting import require_fit
from .reports import CaseResult, Report, SimulationInterrupted
from .running import asimulate, simulate
from .trials import Line, Problem, Trial

__all__ = [
    "CONFIRM",
    "END_CHAT",
    "Case",
    "CaseResult",
    "Expect",
    "ExpectedCall",
    "Line",
    "Problem",
    "Report",
    "SimulationInterrupted",
    "Trial",
    "asimulate",
    "require_fit",
    "simulate",
]
