"""@tool: a function or a method that a model may call."""

from __future__ import annotations

import copy
import inspect
import re
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any, Literal, TypedDict, Unpack, overload

from ..core import GraphDefinitionError, is_async, signature_of
from .context import ToolContext
from .hidden import AnyTool, covered_tool, record_if_covered
from .schema.docstrings import Docs, read_docs
from .schema.parameters import Parameters, Signature, local_names

Rule = Callable[[ToolContext[Any], dict[str, Any]], Any]

VALID_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class ToolOptions(TypedDict, total=False):
    """See `Tool`."""

    name: str
    description: str
    idempotent: bool
    read_only: bool
    unique: Sequence[str]
    approval: bool | Rule
    approver: Literal["operator", "user"]
    prompt: str | Rule
    check: Rule
    timeout: float


class Tool:
    """A function with its rules. Calling it directly calls the function, with none of them.

    An `idempotent` tool may run again after a crash or a `timeout`. `approval`, or a rule that
    returns true, pauses before the call until the `approver` answers; `prompt` is what the user is
    shown meanwhile. `check` raises ToolError or returns a reason to refuse a call,
    before that pause and after it.

    A `read_only` tool has no effects, so it may always run again, and it may not change scratch.
    `unique` names parameters, such as `("order_id",)`: a thread gets one done call for each set of
    their values, and a later call gets that one's result.

    A function that cannot tell whether it took effect raises UnknownOutcomeError.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        idempotent: bool = False,
        read_only: bool = False,
        unique: Sequence[str] = (),
        approval: bool | Rule | None = None,
        approver: Literal["operator", "user"] | None = None,
        prompt: str | Rule | None = None,
        check: Rule | None = None,
        timeout: float | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        if not callable(fn):
            raise GraphDefinitionError(
                f"A tool is a function, not {fn!r}. To name one: @tool(name=...)"
            )
        if isinstance(fn, Tool):  # its rules would be lost
            raise GraphDefinitionError(
                f"{fn.name!r} is a tool already. For other rules, make a new one from its .fn."
            )
        if inner := wrapped_tool(fn):
            raise GraphDefinitionError(
                f"A decorator above @tool hides the rules of {inner.name!r}. Put @tool on top."
            )
        self.fn = self.__wrapped__ = fn
        self.name: str = check_name("tool", getattr(fn, "__name__", "") if name is None else name)
        self.description = self._docs.description if description is None else description
        self.idempotent, self.timeout, self.is_async = idempotent, timeout, is_async(fn)
        self.read_only = read_only
        self.unique = _as_names(self.name, unique)
        self.approval, self.approver = approval or False, approver or "operator"
        self.prompt, self.check = prompt, check
        self.is_method = next(iter(signature_of(fn).parameters), None) == "self"
        self._original, self._parameters = self, parameters
        self._names: dict[str, Any] = {}
        self._check_options(forgot_approval=approval is None and bool(approver or prompt))
        if self.unique:  # annotations may not be readable yet, but names are
            names = parameters.schema["properties"] if parameters else _parameter_names(fn)
            self._check_unique(names)
        record_if_covered(self)

    def _check_options(self, forgot_approval: bool) -> None:
        rules = {"approval": self.approval, "check": self.check, "prompt": self.prompt}
        if self.approver not in ("operator", "user"):
            problem = f'has approver={self.approver!r}. Use "operator" or "user"'
        elif self.approver == "user" and not self.approval:
            problem = "names an approver but never asks. Add approval=True"
        elif forgot_approval:
            problem = (
                "has an approver or a prompt, and no approval. Add approval=True, or "
                "approval=False to ask only before a repeat"
            )
        elif not (isinstance(self.approval, bool) or callable(self.approval)):
            problem = "needs True, False or a function of (ctx, args) as its approval"
        elif not (self.check is None or callable(self.check)):
            problem = "needs a function of (ctx, args) as its check"
        elif unfit := [name for name, rule in rules.items() if not takes(rule, 2)]:
            problem = f"needs a function of (ctx, args), with no self, as its {unfit[0]}"
        elif not isinstance(self.read_only, bool):
            problem = "needs True or False as read_only"
        elif self.read_only and self.unique:
            problem = "is read-only, so it has no effect for unique= to guard. Drop one of the two"
        elif self.timeout is not None and not self.timeout > 0:
            problem = "needs a timeout above zero"
        elif inspect.isgeneratorfunction(self.fn) or inspect.isasyncgenfunction(self.fn):
            problem = "is a generator. Return its result, and report progress with ctx.progress()"
        else:
            return
        raise GraphDefinitionError(f"Tool {self.name!r} {problem}.")

    def _check_unique(self, names: Collection[str]) -> None:
        if unknown := [name for name in self.unique if name not in names]:
            raise GraphDefinitionError(
                f"Tool {self.name!r} has {unknown} in unique=, which takes only parameters that "
                f"the model fills. Choose from {list(names)}."
            )

    @cached_property
    def _docs(self) -> Docs:
        return read_docs(self.fn)

    @property
    def parameters(self) -> Parameters:
        """Read at first use, when the names in the annotations are defined."""
        original = self._original
        if original._parameters is None:
            signature = Signature(
                self.name, original.fn, original.is_method, self._names, original._docs.parameters
            )
            self._check_unique(signature.schema["properties"])
            original._parameters = signature
        return original._parameters

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        if instance is None or not self.is_method:
            return self
        bound = copy.copy(self)
        bound.fn, bound.is_method = self.fn.__get__(instance, owner), False
        return bound

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


@overload
def tool(fn: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(fn: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool. Its schema comes from the signature and the docstring."""
    caller = sys._getframe(1)
    names = {} if caller.f_locals is caller.f_globals else caller.f_locals

    def make(fn: Callable[..., Any]) -> Tool:
        made = Tool(fn, **options)
        made._names = local_names(fn, names)  # types defined in the same function or class
        return made

    return make if fn is None else make(fn)


def _as_names(tool: str, unique: Any) -> tuple[str, ...]:
    if isinstance(unique, tuple | list) and all(isinstance(name, str) for name in unique):
        return tuple(unique)
    example = unique if isinstance(unique, str) else "order_id"
    raise GraphDefinitionError(
        f"Tool {tool!r} needs a tuple of parameter names as unique, such as unique=({example!r},)."
    )


def _parameter_names(fn: Callable[..., Any]) -> list[str]:
    return [name for name in signature_of(fn).parameters if name not in ("self", "ctx")]


def takes(function: Any, count: int, *, unwrap: bool = False) -> bool:
    """False if `function` is known to refuse that many arguments."""
    try:
        signature = signature_of(function, follow_wrapped=unwrap)
    except (TypeError, ValueError):
        return True
    try:
        signature.bind(*[None] * count)
    except TypeError:
        return False
    return True


def wrapped_tool(fn: Any) -> AnyTool | None:
    """Return the tool that a decorator or a `partial` would call with none of its rules."""
    while isinstance(fn, partial):
        fn = fn.func
    inner = inspect.unwrap(fn, stop=lambda each: isinstance(each, Tool))
    return inner if isinstance(inner, Tool) else covered_tool(fn)


def check_name(what: str, name: Any) -> str:
    if not isinstance(name, str) or not VALID_NAME.fullmatch(name):
        raise GraphDefinitionError(
            f"{name!r} cannot name a {what}. Give a name= of 1 to 64 ASCII letters, digits, _ or -."
        )
    return name
