"""InnerGraph: the builder with which the layers above make their own graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..encoding.codec import Codec
from ..plan.plan import Plan
from ..plan.schema import Schema
from ..tracing import Telemetry
from .builder import StateGraph
from .checks import check_children
from .signatures import UNDECLARED, Declared


class InnerGraph(StateGraph[Any]):
    """A `StateGraph` that is told what one of a user's has to read from classes and signatures.

    Its nodes and routers take the state alone, and name their destinations when they are added.
    `codec` holds every class that it or its children may store. Code that runs inside the graph
    finds its `tags` in `TaskRuntime.graph_calls`.
    """

    def __init__(
        self,
        state: Schema,
        input: Schema,
        output: Schema,
        *,
        codec: Codec,
        tags: Mapping[str, Any],
        telemetry: Telemetry,
    ) -> None:
        self._start(state, input, output)
        self._given_codec = codec
        self._tags = tags
        self._telemetry = telemetry

    def _declared_by(self, fn: Callable[..., Any]) -> Declared:
        return UNDECLARED

    def _check(self, plan: Plan) -> None:
        check_children(plan)  # users declare some of its keys, and none of its edges

    def _codec(self, schemas: list[Schema], types: Iterable[Any]) -> Codec:
        return self._given_codec
