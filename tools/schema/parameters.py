"""A tool's parameters: their schema for the model, and the checking of what it sends."""

from __future__ import annotations

import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from ...core import GraphDefinitionError, annotations_of, signature_of
from ..errors import ToolError
from .decimals import MarkDecimals, keep_digits, may_lose_digits
from .finite import check_finite
from .injection import Source, source_by_type_name, source_of
from .repairs import MAX_ROUNDS, repair


class Parsed(NamedTuple):
    """Arguments that have passed validation."""

    values: dict[str, Any]
    """What the function is called with."""
    shown: dict[str, Any]
    """The same as JSON data."""
    text: str
    """The JSON that passed: what was sent, with any near miss put right."""


class Parameters(Protocol):
    schema: dict[str, Any]
    injected: Mapping[str, Source]
    """The parameters that are not the model's to fill, and what each is given."""
    varying: frozenset[str]
    """The fields, at any depth, whose defaults may differ from call to call."""

    def parse(self, text: str, *, repairs: bool = True) -> Parsed:
        """Validate a call's JSON, or raise a ToolError that says what would be valid.

        With `repairs`, near misses that have one meaning are taken.
        """


def local_names(fn: Callable[..., Any], names: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `names` that the postponed annotations of `fn` mention."""
    code = annotations_of(fn).values()
    words = re.findall(r"\w+", " ".join(text for text in code if isinstance(text, str)))
    return {word: names[word] for word in words if word in names}


def faults(error: ValidationError) -> str:
    """What is wrong, in words that a model can act on."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
        for fault in error.errors()[:10]
    )


def parse_model(model: type[BaseModel], text: str) -> Any:
    """A model's JSON as an instance, or a ToolError that says what would be valid.

    Near misses that have one meaning are taken, as in a tool's arguments.
    """
    instance, _ = _validate(model, text, MAX_ROUNDS)
    return instance


def validate_model(model: type[BaseModel], text: str) -> Any:
    """`parse_model` for JSON that is no call's arguments. It raises pydantic's own error."""
    instance, _ = _repaired(model, text, MAX_ROUNDS)
    return instance


def _validate(model: type[BaseModel], text: str, rounds: int) -> tuple[Any, str]:
    try:
        return _repaired(model, text, rounds)
    except ValidationError as error:
        names = [field.alias or name for name, field in model.model_fields.items()]
        raise ToolError(
            f"Invalid arguments. {faults(error)}. Send one JSON object with the fields {names}."
        ) from None


def _repaired(model: type[BaseModel], text: str, rounds: int) -> tuple[Any, str]:
    """Return the instance and the JSON that it was made of, after at most `rounds` repairs."""
    if _has_decimals(model) and may_lose_digits(text):
        text = keep_digits(text, _schema_of(model))
    try:
        instance = model.model_validate_json(text.strip() or "{}")
    except ValidationError as error:
        repaired = repair(text, _schema_of(model), error.errors()) if rounds else None
        if repaired is None:
            raise
    else:
        check_finite(instance)
        return instance, text
    return _repaired(model, repaired, rounds - 1)


@lru_cache(maxsize=256)
def _has_decimals(model: type[BaseModel]) -> bool:
    try:
        return "'format': 'decimal'" in repr(_schema_of(model))
    except PydanticUserError:  # it has no JSON Schema, so nothing says where they stand
        return False


@lru_cache(maxsize=256)
def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=MarkDecimals)


class Signature:
    """The parameters of a Python function."""

    def __init__(
        self,
        name: str,
        fn: Callable[..., Any],
        skip_self: bool,
        names: Mapping[str, Any],
        described: Mapping[str, str],
    ) -> None:
        injected: dict[str, Source] = {}
        self.injected: Mapping[str, Source] = injected
        self._names: list[str] = []
        bound = fn.keywords if isinstance(fn, partial) else {}  # not the model's to see or set
        fields: dict[str, Any] = {}
        try:
            for parameter in list(signature_of(fn).parameters.values())[skip_self:]:
                if parameter.name in bound:
                    continue
                source, hint = _read(name, fn, parameter, names)
                if source:
                    injected[parameter.name] = source
                else:  # numbered fields, since pydantic reserves some names
                    fields[f"p{len(fields)}"] = _field(parameter, hint)
                    self._names.append(parameter.name)
            config = ConfigDict(extra="forbid", allow_inf_nan=False, cache_strings=False)
            self._model: type[BaseModel] = create_model(name, __config__=config, **fields)
            self.schema = self._model.model_json_schema()
        except (NameError, PydanticUserError) as error:
            raise GraphDefinitionError(
                f"Tool {name!r} has a parameter that a model cannot fill: {error} "
                "Use JSON types or pydantic models, and pass dependencies through ctx.context."
            ) from None
        _add_descriptions(self.schema, described)
        self.varying = frozenset(
            field
            for shape in (self.schema, *self.schema.get("$defs", {}).values())
            for field, about in shape.get("properties", {}).items()
            if field not in shape.get("required", ()) and "default" not in about
        )
        self._has_sets = "uniqueItems" in json.dumps(self.schema)

    def parse(self, text: str, *, repairs: bool = True) -> Parsed:
        parsed, text = _validate(self._model, text, MAX_ROUNDS if repairs else 0)
        values = dict(zip(self._names, vars(parsed).values(), strict=True))
        shown = parsed.model_dump(mode="json", by_alias=True, warnings=False)
        if "true" in text or "false" in text:  # pydantic would take these for 1 and 0
            for key, given in json.loads(text).items():
                if type(given) is bool and type(shown.get(key)) in (int, float):
                    raise ToolError(f"Invalid arguments. {key}: Input should be a number.")
        if self._has_sets:
            shown = _sort_sets(values, shown)
        return Parsed(values, shown, text)


def _add_descriptions(schema: dict[str, Any], described: Mapping[str, str]) -> None:
    """Add each docstring entry to what a `Field` says of that parameter, so neither is lost."""
    for name, about in schema["properties"].items():
        declared = about.get("description", "")
        documented = described.get(name, "")
        if documented and documented != declared:
            about["description"] = f"{declared}\n{documented}".strip()


def _sort_sets(value: Any, shown: Any) -> Any:
    """A set's order differs between processes, and must not make two calls look different."""
    if isinstance(value, set | frozenset) and isinstance(shown, list):
        return sorted(shown, key=repr)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        value = {each.serialization_alias or name: getattr(value, name) for name, each in fields}
    value = getattr(value, "__dict__", value)
    if isinstance(value, dict) and isinstance(shown, dict):
        return {key: _sort_sets(value.get(key), item) for key, item in shown.items()}
    if isinstance(value, list | tuple) and isinstance(shown, list) and len(value) == len(shown):
        return list(map(_sort_sets, value, shown))
    return shown


def _read(
    tool: str, fn: Callable[..., Any], parameter: inspect.Parameter, names: Mapping[str, Any]
) -> tuple[Source | None, Any]:
    """Return what a parameter is given, if it is not the model's to fill, and its type."""
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise GraphDefinitionError(
            f"Tool {tool!r} takes {parameter}, which a model cannot fill. Name each parameter."
        )
    try:
        hint = _hint(fn, parameter, names)
    except (NameError, AttributeError, TypeError):
        if source := source_by_type_name(parameter):
            return source, Any
        raise
    return source_of(tool, parameter, hint), hint


def _hint(fn: Callable[..., Any], parameter: inspect.Parameter, names: Mapping[str, Any]) -> Any:
    """Resolved alone, so that a return type which cannot be resolved does no harm."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"it": parameter.annotation}})
    scope = getattr(inspect.unwrap(getattr(fn, "func", fn)), "__globals__", {})
    return typing.get_type_hints(holder, scope, dict(names), include_extras=True)["it"]


def _field(parameter: inspect.Parameter, hint: Any) -> Any:
    default = parameter.default
    parts = []
    if isinstance(default, FieldInfo):
        parts.append(default)
        default = parameter.empty
    annotated = Annotated[hint, *parts, Field(alias=parameter.name)]
    return annotated if default is parameter.empty else (annotated, default)
