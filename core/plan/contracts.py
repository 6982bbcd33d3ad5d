"""Contract: the keys that a reusable child shares with any parent, under a version."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import re
import types
import typing
from collections.abc import Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel

from ..encoding.classes import field_types
from ..errors import GraphDefinitionError
from .schema import Key, Reducer, Schema, is_schema, reducer_name, same_reducer

_VERSION = re.compile(r"\d+\.\d+\.\d+([-+][\w.+-]+)?", re.ASCII)


class Contract:
    """The keys that a reusable child graph shares with any parent, under a version.

    Give it to `compile(contract=...)`. The child, and each parent that shares keys with it, then
    fails to compile unless it declares every one of these keys with the same reducer.

    Args:
        schema: A TypedDict, a dataclass or a pydantic model that declares the keys.
        version: A semantic version, such as `"1.2.0"`.

    Attributes:
        schema: The class that was given.
        version: The version that was given.
        keys: The names of the keys that `schema` declares.

    Raises:
        GraphDefinitionError: `version` is not of that form, or `schema` is of another kind.
    """

    def __init__(self, schema: type, version: str) -> None:
        if not isinstance(version, str) or not _VERSION.fullmatch(version):
            raise GraphDefinitionError(f'A version looks like "1.2.0", and {version!r} does not.')
        self.schema = schema
        self.version = version
        self._declared: Mapping[str, Key] = Schema(schema).keys
        self.keys = frozenset(self._declared)

    def __repr__(self) -> str:
        return f"Contract({self.schema.__name__}, version={self.version!r})"

    def describe(self) -> dict[str, dict[str, Any]]:
        """Return each key's type and reducer, in words that are the same in every process.

        Returns:
            For each key's name, a dict with its `"type"` and its `"reducer"`, which may be None.
        """
        return {
            name: {"type": spell(key.annotation, deep=True), "reducer": _identify(key.reducer)}
            for name, key in sorted(self._declared.items())
        }


def check_contract(contract: Contract, who: str, state: Schema, keys: Mapping[str, Key]) -> None:
    """Raise GraphDefinitionError unless `keys` has each of a contract's keys, with its reducer.

    The error names `who`, and prints the lines to add to `state`.
    """
    lines = [
        f"\n    {name}: {declaration(key)}"
        for name, key in contract._declared.items()
        if name not in keys or not same_reducer(key.reducer, keys[name].reducer)
    ]
    if lines:
        raise GraphDefinitionError(
            f"{who} does not meet {contract}. In {state.name}, declare:{''.join(lines)}"
        )


def declaration(key: Key) -> str:
    """Return the annotation that declares `key`, as source text."""
    spelt = spell(key.annotation)
    return f"Annotated[{spelt}, {reducer_name(key.reducer)}]" if key.reducer else spelt


def spell(hint: Any, deep: bool = False, within: tuple[type, ...] = ()) -> str:
    """Return a type as text, without module names.

    `deep` spells out the fields of the classes that it names. `within` holds the classes that are
    being spelt out, so that one that refers to itself ends.
    """
    if typing.get_origin(hint):
        return _spell_generic(hint, deep, within)
    if hint is type(None):
        return "None"
    name = str(getattr(hint, "__name__", hint))
    if not deep or not isinstance(hint, type) or hint in within:
        return name
    if issubclass(hint, Enum):
        values = sorted(repr(member.value) for member in hint)
        return f"{name}{values}"
    if not is_schema(hint) or hint.__module__.startswith("handoffgraph."):
        return name
    return f"{name}({_spell_fields(hint, within)})"


def _spell_generic(hint: Any, deep: bool, within: tuple[type, ...]) -> str:
    origin = typing.get_origin(hint)
    args = typing.get_args(hint)
    if origin is typing.Literal:
        return f"Literal[{', '.join(sorted(map(repr, args)))}]"
    if origin is typing.Annotated:
        return spell(args[0], deep, within)
    inner = [spell(arg, deep, within) for arg in args]
    if origin in (typing.Union, types.UnionType):
        none_last = sorted(inner, key=lambda text: (text == "None", text))
        return " | ".join(none_last)
    if not inner:
        return spell(origin)
    return f"{spell(origin)}[{', '.join(inner)}]"


def _spell_fields(cls: type, within: tuple[type, ...]) -> str:
    fields = []
    for name, hint in sorted(field_types(cls).items()):
        mark = "" if _is_required(cls, name) else "?"
        spelt = spell(hint, deep=True, within=(*within, cls))
        fields.append(f"{name}{mark}: {spelt}")
    return ", ".join(fields)


def _is_required(cls: Any, name: str) -> bool:
    if issubclass(cls, BaseModel):
        return bool(cls.model_fields[name].is_required())
    field = getattr(cls, "__dataclass_fields__", {}).get(name)
    if field:
        return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    return name in getattr(cls, "__required_keys__", ())


def _identify(reducer: Reducer | None) -> str | None:
    """Return what identifies a reducer: its source if it is a user's function, or else its name.

    Source, unlike bytecode, is the same in the next version of Python.
    """
    if reducer is None:
        return None
    if not inspect.isfunction(reducer) or reducer.__module__.startswith("handoffgraph."):
        return str(getattr(reducer, "__name__", type(reducer).__name__))
    return _source(reducer) or reducer.__name__


def _source(fn: types.FunctionType) -> str | None:
    """Return a function's parameters and body as one text, without comments or docstring."""
    try:
        tree = ast.parse("".join(inspect.findsource(fn)[0]))
    except (OSError, SyntaxError):
        return None
    line = fn.__code__.co_firstlineno
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and node.lineno == line and fn.__name__ == "<lambda>":
            return ast.unparse(node)
        if isinstance(node, ast.FunctionDef) and node.name == fn.__name__ and node.lineno >= line:
            body = node.body[1:] if ast.get_docstring(node) else node.body
            names = ", ".join(argument.arg for argument in node.args.args)
            return f"{node.name}({names}): {'; '.join(map(ast.unparse, body))}"
    return None
