"""NaN and infinity never reach a rule, a tool or another agent."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel
from test_near_misses import REFUSED, received

from handoffgraph import Agent, ToolError
from handoffgraph.testing import ScriptedModel
from handoffgraph.tools import form_of, parse_form


class Payment(BaseModel):
    model_config = ConfigDict(extra="allow")
    amount: float = Field(alias="Amount")
    limit: float = math.inf


@dataclass
class Fee:
    amount: float
    limit: float = math.inf


class Amounts(RootModel[list[float]]):
    pass


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999", '"NaN"', '"inf"', '"1e999"'])
@pytest.mark.parametrize(
    ("hint", "form"),
    [
        (Payment, '{"Amount": %s}'),
        (list[Payment], '[{"Amount": 1}, {"Amount": %s}]'),
        (dict[str, tuple[Fee, ...]], '{"a": [{"amount": %s}]}'),
        (Amounts, "[%s]"),
        (Annotated[float, Field(allow_inf_nan=True)], "%s"),
    ],
)
def test_they_are_refused_at_any_depth(hint, form, number):
    assert received(hint, f'{{"it": {form % number}}}') is REFUSED


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (Any, '{"a": [NaN]}'),
        (dict, '{"a": 1e999}'),
        (Payment, '{"Amount": 1, "tip": NaN}'),
        (dict[float, int], '{"nan": 1}'),
        (Annotated[Decimal, Field(allow_inf_nan=True)], '"sNaN"'),
    ],
)
def test_they_are_refused_where_no_float_is_declared(hint, given):
    assert received(hint, f'{{"it": {given}}}') is REFUSED


def test_text_and_defaults_are_left_alone():
    assert received(Any, '{"it": "NaN"}') == "NaN"
    assert received(float, "{}", default=math.inf) == math.inf
    assert received(Payment, '{"it": {"Amount": 1}}').limit == math.inf
    assert received(Fee, '{"it": {"amount": 1}}').limit == math.inf


def test_a_payload_is_refused_with_the_field_s_name():
    with pytest.raises(ToolError, match="Amount: Input should be a finite number"):
        parse_form(form_of(Payment), '{"Amount": "NaN"}')


def test_a_typed_output_is_asked_for_again():
    class Quote(BaseModel):
        rate: float
        total: Decimal

    class Pricer(Agent):
        output = Quote

    model = ScriptedModel('{"rate": NaN, "total": 1}', '{"rate": 2, "total": 9.10}')
    quote = Pricer(model=model).chat().send("Quote").output
    assert (quote.rate, str(quote.total)) == (2, "9.10")
