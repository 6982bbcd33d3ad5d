"""Reading the signatures and annotations of users' code, alike on every version of Python.

From 3.14 on, annotations are evaluated when they are read, so one that names an import under
`TYPE_CHECKING` makes `inspect.signature` and `__annotations__` raise NameError. Here such an
annotation comes back as its text, as it does under `from __future__ import annotations`.

`typing.get_type_hints` needs no stand-in: it raises NameError for both forms.
"""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format


def signature_of(fn: Callable[..., Any], *, follow_wrapped: bool = True) -> inspect.Signature:
    """Return `inspect.signature(fn)`, with the text of each annotation that cannot be evaluated.

    Raises:
        TypeError: `fn` is not callable.
        ValueError: It has no signature, like some built-in functions.
    """
    if sys.version_info >= (3, 14):
        with suppress(Exception):  # an error that is not an annotation's is raised again below
            return inspect.signature(fn, follow_wrapped=follow_wrapped)
        read = functools.partial(inspect.signature, fn, follow_wrapped=follow_wrapped)
        evaluated = read(annotation_format=Format.FORWARDREF)
        written = read(annotation_format=Format.STRING)
        return _merge_signatures(evaluated, written)
    return inspect.signature(fn, follow_wrapped=follow_wrapped)


def takes(function: Any, count: int, *, unwrap: bool = False) -> bool:
    """Whether `function` takes that many positional arguments, or has no signature that says.

    With `unwrap`, a decorated function is judged by the one that it wraps.
    """
    if not callable(function):
        return True
    if _has_just(function, count):
        return True
    if isinstance(function, BuiltinFunctionType) and isinstance(function.__self__, ModuleType):
        return _builtin_takes(function, count)
    return _binds(function, count, unwrap)


def _has_just(function: Any, count: int) -> bool:
    """Whether it is a bare function or method with just that many, which its code tells at once."""
    if type(function) is MethodType:
        return _has_just(function.__func__, count + 1)
    if type(function) is not FunctionType or vars(function):
        return False
    code = function.__code__
    return code.co_argcount == count and not code.co_kwonlyargcount


@functools.lru_cache(maxsize=64)
def _builtin_takes(function: Any, count: int) -> bool:
    """The signature of one such as `operator.add` never changes, and is parsed from text."""
    return _binds(function, count, unwrap=False)


def _binds(function: Any, count: int, unwrap: bool) -> bool:
    try:
        signature = signature_of(function, follow_wrapped=unwrap)
    except (TypeError, ValueError):
        return True
    try:
        signature.bind(*[None] * count)
    except TypeError:
        return False
    return True


def annotations_of(owner: Callable[..., Any]) -> dict[str, Any]:
    """Return the annotations of a function or a class, with the text of any that is unresolved.

    A class's inherited annotations are left out, as they are from `__annotations__`.
    """
    if sys.version_info >= (3, 14):
        with suppress(Exception):
            return inspect.get_annotations(owner)
        evaluated = inspect.get_annotations(owner, format=Format.FORWARDREF)
        written = inspect.get_annotations(owner, format=Format.STRING)
        return {name: _value_or_text(hint, written[name]) for name, hint in evaluated.items()}
    return inspect.get_annotations(owner)


def _merge_signatures(
    evaluated: inspect.Signature, written: inspect.Signature
) -> inspect.Signature:
    parameters = []
    for name, parameter in evaluated.parameters.items():
        hint = _value_or_text(parameter.annotation, written.parameters[name].annotation)
        parameters.append(parameter.replace(annotation=hint))
    returns = _value_or_text(evaluated.return_annotation, written.return_annotation)
    return evaluated.replace(parameters=parameters, return_annotation=returns)


def _value_or_text(hint: Any, text: Any) -> Any:
    return text if _is_unresolved(hint) else hint


def _is_unresolved(hint: Any) -> bool:
    """Whether a hint, or one in a list of them, holds a forward reference at any depth."""
    if isinstance(hint, typing.ForwardRef):
        return True
    parts = hint if isinstance(hint, list) else typing.get_args(hint)
    return any(map(_is_unresolved, parts))
