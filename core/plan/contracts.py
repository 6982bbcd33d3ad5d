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
    """`keys` are the names of the keys that `schema` declares."""

    def __init__(self, schema: type, version: str) -> None:
        if not isinstance(version, str) or not _VERSION.fullmatch(version):
            raise GraphDefinitionError(f'A version looks like "1.2.0", and {version!r} does not.')
        self.schema, self.version = schema, version
        self.declared: Mapping[str, Key] = Schema(schema).keys
        self.keys = frozenset(self.declared)

    def __repr__(self) -> str:
        return f"Contract({self.schema.__name__}, version={self.version!r})"

    def check(self, who: str, state: Schema, keys: Mapping[str, Key]) -> None:
        """Raise unless `keys` has each of the contract's keys, with its reducer."""
        lines = [
            f"\n    {name}: {declaration(key)}"
            for name, key in self.declared.items()
            if name not in keys or not same_reducer(key.reducer, keys[name].reducer)
        ]
        if lines:
            raise GraphDefinitionError(
                f"{who} does not meet {self}. In {state.cls.__name__}, declare:{''.join(lines)}"
            )

    def describe(self) -> dict[str, dict[str, Any]]:
        """Each key's type and reducer, in words that are the same in every process."""
        return {
            name: {"type": spell(key.annotation, deep=True), "reducer": _identify(key.reducer)}
            for name, key in sorted(self.declared.items())
        }


def declaration(key: Key) -> str:
    spelt = spell(key.annotation)
    return f"Annotated[{spelt}, {reducer_name(key.reducer)}]" if key.reducer else spelt


def spell(hint: Any, deep: bool = False, within: tuple[type, ...] = ()) -> str:
    """A type without module names. `deep` spells out the fields of the classes that it names."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return f"Literal[{', '.join(sorted(map(repr, args)))}]"
    if origin is typing.Annotated:
        return spell(args[0], deep, within)
    if origin:
        inner = [spell(arg, deep, within) for arg in args]
        if origin in (typing.Union, types.UnionType):
            return " | ".join(sorted(inner, key=lambda text: (text == "None", text)))
        return f"{spell(origin)}[{', '.join(inner)}]" if inner else spell(origin)
    name = "None" if hint is type(None) else str(getattr(hint, "__name__", hint))
    if not deep or not isinstance(hint, type) or hint in within:
        return name
    if issubclass(hint, Enum):
        return f"{name}{sorted(repr(member.value) for member in hint)}"
    if not is_schema(hint) or hint.__module__.startswith("handoffgraph."):
        return name
    fields = [
        f"{field}{'' if _is_required(hint, field) else '?'}: {spell(kind, deep, (*within, hint))}"
        for field, kind in sorted(field_types(hint).items())
    ]
    return f"{name}({', '.join(fields)})"


def _is_required(cls: Any, name: str) -> bool:
    if issubclass(cls, BaseModel):
        return bool(cls.model_fields[name].is_required())
    if field := getattr(cls, "__dataclass_fields__", {}).get(name):
        return field.default is field.default_factory is dataclasses.MISSING
    return name in getattr(cls, "__required_keys__", ())


def _identify(reducer: Reducer | None) -> str | None:
    """A user's reducer is known by its source, which unlike bytecode outlives a Python version."""
    if reducer is None:
        return None
    if not inspect.isfunction(reducer) or reducer.__module__.startswith("handoffgraph."):
        return str(getattr(reducer, "__name__", type(reducer).__name__))
    return _source(reducer) or reducer.__name__


def _source(fn: types.FunctionType) -> str | None:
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
