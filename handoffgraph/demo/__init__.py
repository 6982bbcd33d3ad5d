"""The refund desk of the examples, with a stand-in for a model, so that it needs no key."""

from handoffgraph.testing import FunctionModel

from .refund_desk import Desk, Shop
from .rules import NOTICE, answer

__all__ = ["NOTICE", "Shop", "desk"]

desk = Desk(model=FunctionModel(answer))
