"""One desk for two airlines, with a stand-in for a model, so that it needs no key."""

from handoffgraph.testing import FunctionModel

from . import stand_ins
from .backend import Backend
from .evaluation import check
from .team import Desk

__all__ = ["Backend", "Desk", "check", "customer", "desk"]

desk = Desk(model=FunctionModel(stand_ins.agent))
customer = FunctionModel(stand_ins.customer)
