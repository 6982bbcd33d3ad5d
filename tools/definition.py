"""@tool: a function or a method that a model may call."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from functools import partial
from types import FunctionType
from typing import Any, Generic, ParamSpec, Protocol, Self, TypedDict, Unpack, overload

from typing_extensions import TypeVar

from ..core import GraphDefinitionError, cached_property, is_async, signature_of, takes, to_span
from .context import ToolContext
from .hidden import AnyTool, covered_tool, record_if_covered
from .not_tools import mistake_in
from .schema.docstrings import Docs, read_docs
from .schema.parameters import Parameters
from .schema.signature import Signature, local_names

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
S = TypeVar("S", contravariant=True)
T = TypeVar("T")
FunctionT = TypeVar("FunctionT", covariant=True, default=Callable[..., Any])
"""The signature with which a tool is called directly, without a method's `self`."""

Rule = Callable[[ToolContext[Any], dict[str, Any]], Any]
"""A function of `(ctx, args)`, sync or async: a check, a rule for approval, or a prompt."""
Receipt = Callable[[ToolContext[Any], dict[str, Any], Any], Any]
"""A function of `(ctx, args, result)`, sync or async, that words a done call for a customer."""

VALID_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
"""The names that every provider takes for a tool."""
_VALID_ROLE = re.compile(r"\S(?:[^\x00-\x1f\ud800-\udfff]{0,62}\S)?")


class ToolOptions(TypedDict, total=False):
    """The options of `tool`. `Tool` describes each of them."""

    name: str
    description: str
    enabled: bool | Callable[..., Any]
    idempotent: bool
    read_only: bool
    unique: Sequence[str]
    approval: bool | Rule
    approver: str
    approvals: int
    expires: timedelta | float
    prompt: str | Rule
    check: Rule
    receipt: str | Receipt | None
    timeout: float


class Tool(Generic[FunctionT]):
    """A function that a model may call, and the rules under which its calls run.

    `@tool` makes one. Calling it directly, as in a unit test, calls the function with none of the
    rules.

    The text of a `ToolError` from the function reaches the model, and says that nothing took
    effect. Any other error reaches the model as the name of its type alone, and leaves an
    `OpenCall`. A function that cannot tell whether it took effect raises `UnknownOutcomeError`.

    Args:
        fn: The function or method, sync or async. The model fills its parameters, except those
            that the framework does: `ctx`, `config` and `runtime`.
        name: What the model calls it: 1 to 64 ASCII letters, digits, `_` or `-`. By default, the
            function's name.
        description: What the model is told about it. By default, the function's docstring without
            the entries for its parameters.
        enabled: False, or a function of `ctx` that returns False, hides it from the model and bars
            its calls, even those that wait for an approval.
        idempotent: Whether a call may run again unasked after a crash, an error or a timeout. It
            then has the same `ctx.idempotency_key`.
        read_only: Whether it has no effects. Its calls may then always run again, are never open,
            and may not change `ctx.scratch`.
        unique: Names of parameters, such as `("order_id",)`. A thread gets one done call for each
            set of their values, and a later call gets that one's result.
        approval: True to pause before each call until the approver answers. Or a function of
            `(ctx, args)`: the call pauses unless that returns False.
        approver: The role that answers: `"operator"`, which is the default, `"user"`, or one of
            your own, such as `"finance"`.
        approvals: How many different people with that role must approve the same arguments.
        expires: How long a request waits before it is rejected: a timedelta, or a number of
            seconds. By default there is no limit.
        prompt: What the user is shown during that pause: text, or a function of `(ctx, args)`.
        check: A function of `(ctx, args)` that runs before the pause, and again after it. It allows
            the call by returning None or True. It refuses by returning False or a reason, or by
            raising `ToolError`.
        receipt: What a customer is told once a call is done, however its turn then ends: text, or a
            function of `(ctx, args, result)`. If that returns None or raises, and by default, they
            are told only that an action was completed.
        timeout: How many seconds to wait for a call, whose outcome is then unknown. By default
            there is no limit.
        parameters: A schema and a parser to use in place of the function's signature, as the
            tools of an `MCPServer` have.

    Attributes:
        fn: The function, without the rules.
        name: What the model calls it.
        description: What the model is told about it.

    Raises:
        GraphDefinitionError: `fn` is not a function, is a generator or is a tool already; or the
            options are invalid or contradict each other.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        enabled: bool | Callable[..., Any] = True,
        idempotent: bool = False,
        read_only: bool = False,
        unique: Sequence[str] = (),
        approval: bool | Rule | None = None,
        approver: str | None = None,
        approvals: int = 1,
        expires: timedelta | float | None = None,
        prompt: str | Rule | None = None,
        check: Rule | None = None,
        receipt: str | Receipt | None = None,
        timeout: float | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        if isinstance(fn, str):  # as in @tool("search")
            raise GraphDefinitionError(
                f"A tool is a function, not {fn!r}. To name one: @tool(name=...)"
            )
        check_function(fn, "A tool is made from a function, not", has_name=name is not None)
        self.fn = fn
        self.__wrapped__ = fn
        self.name: str = check_name("tool", fn.__name__ if name is None else name)
        self.description = self._docs.description if description is None else description
        self.enabled = enabled
        self.idempotent = idempotent
        self.read_only = read_only
        self.unique = _as_names(self.name, unique)
        self.approval = approval if approval or callable(approval) else False
        self.approver = "operator" if approver is None else approver
        self.approvals = approvals
        self.expires = expires
        self.prompt = prompt
        self.check = check
        self.receipt = receipt
        self.timeout = timeout
        self.is_async = is_async(fn)
        self.is_method = _first_parameter(fn) == "self"
        self._original: Tool[Any] = self  # its bound copies share its parameters
        self._parameters = parameters
        self._names: dict[str, Any] = {}

        forgot_approval = approval is None and bool(approver or prompt or expires)
        problem = (
            self._problem_in_approvers()
            or self._problem_in_rules(forgot_approval)
            or self._problem_in_running()
            or self._problem_in_receipt()
        )
        if problem:
            raise GraphDefinitionError(f"Tool {self.name!r} {problem}.")
        if self.unique:  # annotations may not be readable yet, but names are
            names = parameters.schema["properties"] if parameters else _parameter_names(fn)
            self._check_unique(names)
        record_if_covered(self)

    def _problem_in_approvers(self) -> str | None:
        """Return what is wrong with who must approve, and by when, as the rest of a sentence."""
        approver = self.approver
        if problem := problem_in_approver(approver):
            return problem
        if type(self.approvals) is not int or self.approvals < 1:
            return "needs a whole number from 1 as approvals. To ask at all, add approval=True"
        if self.approvals > 1 and approver == "user":
            return 'needs several approvals, and a chat has one user. Use a role such as "finance"'
        if self.approval is False and (approver != "operator" or self.approvals > 1):
            return "names an approver but never asks. Add approval=True"
        if self.expires is not None and to_span(self.expires) is None:
            return "needs a timedelta or seconds as expires, above zero and of 100 years at most"
        return None

    def _problem_in_rules(self, forgot_approval: bool) -> str | None:
        """Return what is wrong with the options that clear a call, as the rest of a sentence."""
        if forgot_approval:
            return (
                "has an approver, a prompt or expires, and no approval. Add approval=True, or "
                "approval=False to ask only before a repeat"
            )
        if not (isinstance(self.approval, bool) or callable(self.approval)):
            return "needs True, False or a function of (ctx, args) as its approval"
        if not (self.check is None or callable(self.check)):
            return "needs a function of (ctx, args) as its check"
        if not is_switch(self.enabled):
            return "needs True, False or a function of ctx, with no self, as enabled"
        rules = {"approval": self.approval, "check": self.check, "prompt": self.prompt}
        for option, rule in rules.items():
            if not takes(rule, 2):
                return f"needs a function of (ctx, args), with no self, as its {option}"
        return None

    def _problem_in_running(self) -> str | None:
        """Return what is wrong with how a call would run, as the rest of a sentence."""
        if not isinstance(self.read_only, bool):
            return "needs True or False as read_only"
        if self.read_only and self.unique:
            return "is read-only, so it has no effect for unique= to guard. Drop one of the two"
        if self.timeout is not None and not self.timeout > 0:
            return "needs a timeout above zero"
        if inspect.isgeneratorfunction(self.fn) or inspect.isasyncgenfunction(self.fn):
            return "is a generator. Return its result, and report progress with ctx.progress()"
        return None

    def _problem_in_receipt(self) -> str | None:
        """Return what is wrong with its `receipt`, as the rest of a sentence."""
        receipt = self.receipt
        if receipt is None:
            return None
        if self.read_only:
            return "is read-only, so it has no effect for a receipt to tell of. Drop one of the two"
        if isinstance(receipt, str) or (callable(receipt) and takes(receipt, 3)):
            return None
        return "needs text or a function of (ctx, args, result), with no self, as its receipt"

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
        """The parameters that the model fills. Their JSON Schema is `parameters.schema`.

        They are read at first use, when the names in the annotations have been defined.

        Raises:
            GraphDefinitionError: The function has a parameter that a model cannot fill.
        """
        original = self._original
        if original._parameters is None:
            signature = Signature(
                self.name, original.fn, original.is_method, self._names, original._docs.parameters
            )
            self._check_unique(signature.schema["properties"])
            original._parameters = signature
        return original._parameters

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Tool: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Tool[Any]:
        if instance is None or not self.is_method:
            return self
        bound = object.__new__(type(self))
        vars(bound).update(vars(self))
        bound.fn = self.fn.__get__(instance, owner)
        bound.is_method = False
        return bound

    def __call__(self: Tool[Callable[P, T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function directly, with none of the tool's rules."""
        result: T = self.fn(*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


class _Method(Protocol[S, P, R]):
    """A function whose first parameter is named `self`, which is how a tool knows a method."""

    def __call__(_, /, self: S, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _Function(Protocol[P, R]):
    """Any function. With a `Callable` in its place, mypy takes a method with `Any` as ambiguous."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _Decorator(Protocol):
    """What `tool` returns when it is given only options."""

    @overload
    def __call__(self, fn: _Method[S, P, T], /) -> Tool[Callable[P, T]]: ...
    @overload
    def __call__(self, fn: _Function[P, T], /) -> Tool[Callable[P, T]]: ...


@overload
def tool(fn: _Method[S, P, T], /, **options: Unpack[ToolOptions]) -> Tool[Callable[P, T]]: ...
@overload
def tool(fn: _Function[P, T], /, **options: Unpack[ToolOptions]) -> Tool[Callable[P, T]]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> _Decorator: ...
def tool(fn: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function or a method into a tool that a model may call.

    Write `@tool`, or `@tool(approval=True)` with options, above any other decorator. The schema
    that the model sees comes from the function's signature and its docstring.

    Args:
        fn: The function or method, sync or async.
        **options: The tool's `name`, `description`, `enabled`, `idempotent`, `read_only`,
            `unique`, `approval`, `approver`, `approvals`, `expires`, `prompt`, `check`, `receipt`
            and `timeout`. `Tool` describes each.

    Returns:
        The `Tool`. Without `fn`, a decorator that makes one.

    Raises:
        GraphDefinitionError: `fn` is not a function, is a generator or is a tool already; or the
            options are invalid or contradict each other.
    """
    caller = sys._getframe(1)
    names = {} if caller.f_locals is caller.f_globals else caller.f_locals

    def make(fn: Callable[..., Any]) -> Tool:
        made = Tool(fn, **options)
        made._names = local_names(fn, names)  # types defined in the same function or class
        return made

    return make if fn is None else make(fn)


def check_function(fn: Any, opening: str, *, has_name: bool = False) -> None:
    """Raise unless `fn` can become a tool. `opening` leads up to what it is, in the message."""
    if isinstance(fn, Tool):  # its rules would be lost
        raise GraphDefinitionError(
            f"{fn.name!r} is a tool already. For other rules, make a new one from its .fn."
        )
    inner = wrapped_tool(fn) if callable(fn) else None
    if inner:
        raise GraphDefinitionError(
            f"A decorator above @tool hides the rules of {inner.name!r}. Put @tool on top."
        )
    if mistake := mistake_in(fn, has_name=has_name):
        raise GraphDefinitionError(f"{opening} {mistake.what}. {mistake.fix}")


def _as_names(tool: str, unique: Any) -> tuple[str, ...]:
    if isinstance(unique, tuple | list) and all(isinstance(name, str) for name in unique):
        return tuple(unique)
    example = unique if isinstance(unique, str) else "order_id"
    raise GraphDefinitionError(
        f"Tool {tool!r} needs a tuple of parameter names as unique, such as unique=({example!r},)."
    )


def _first_parameter(fn: Callable[..., Any]) -> str | None:
    if type(fn) is FunctionType and not vars(fn) and fn.__code__.co_argcount:  # it wraps nothing
        return fn.__code__.co_varnames[0]
    return next(iter(signature_of(fn).parameters), None)


def _parameter_names(fn: Callable[..., Any]) -> list[str]:
    return [name for name in signature_of(fn).parameters if name not in ("self", "ctx")]


def wrapped_tool(fn: Any) -> AnyTool | None:
    """Return the tool that a decorator or a `partial` would call with none of its rules."""
    while isinstance(fn, partial):
        fn = fn.func
    inner = inspect.unwrap(fn, stop=lambda each: isinstance(each, Tool))
    return inner if isinstance(inner, Tool) else covered_tool(fn)


def is_switch(enabled: Any) -> bool:
    """Return whether a value can be an `enabled`: True, False or a function of `ctx`."""
    return isinstance(enabled, bool) or (callable(enabled) and takes(enabled, 1))


def problem_in_approver(approver: object) -> str | None:
    """Return why a value is no role, as the rest of a sentence about what has it."""
    if not isinstance(approver, str) or not _VALID_ROLE.fullmatch(approver):
        return f'has approver={approver!r}. Name one role, such as "user" or "finance"'
    if approver == "signal":
        return 'has approver="signal", which is no role. To wait for a signal, use wait_for'
    return None


def check_name(what: str, name: Any) -> str:
    """Return `name`, or raise if a provider would refuse it. `what` says what it names."""
    if not isinstance(name, str) or not VALID_NAME.fullmatch(name):
        raise GraphDefinitionError(
            f"{name!r} cannot name a {what}. Give a name= of 1 to 64 ASCII letters, digits, _ or -."
        )
    return name
