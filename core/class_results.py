"""Keeping what is slow to work out about a user's class, for as long as that class lives.

It is kept on the class. In a table, even a weak one, a result that refers to its class would keep
that class alive, and some programs define their classes anew for each request.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar

T = TypeVar("T")

_ATTRIBUTE = "__handoffgraph_results__"


class _Results(dict[Callable[..., Any], Any]):
    """What each function returned for one class, as it stood."""

    def __init__(self, cls: type | None = None, validator: object = None) -> None:
        self.cls = cls
        self.validator = validator

    def __reduce__(self) -> tuple[Any, ...]:
        return _Results, ()  # a class that is pickled by value takes none of them along


def per_class(work_out: Callable[[Any], T]) -> Callable[[Any], T]:
    """Decorate a function of a class, so that it runs once for each.

    It runs again for a subclass, and for a pydantic model that has been rebuilt.
    """

    @wraps(work_out)
    def result_for(cls: type) -> T:
        results = _results_of(cls)
        if work_out not in results:
            results.setdefault(work_out, work_out(cls))  # of two threads, the first one's stands
        result: T = results[work_out]
        return result

    return result_for


def _results_of(cls: type) -> _Results:
    attributes = vars(cls)
    validator = attributes.get("__pydantic_validator__")
    results: _Results | None = attributes.get(_ATTRIBUTE)
    if results is None or results.cls is not cls or results.validator is not validator:
        results = _Results(cls, validator)
        with suppress(TypeError):  # a built-in type takes no attribute
            type.__setattr__(cls, _ATTRIBUTE, results)
    return results
