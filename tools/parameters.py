"""A tool's parameters: their schema for the model, and the checking of what it sends."""

from __future__ import annotations

import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Protocol

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from ..core import GraphDefinitionError
from .context import ToolContext
from .errors import ToolError

_SECTION = re.compile(r"^(?:(?:Args|Arguments|Parameters):|:param )", re.MULTILINE)
_PARAMETER = re.compile(
    r"^(?::param (?:\S+ )?|\s+)(\w+)(?: \(.*?\))?: *(.*(?:\n {6,}.*)*)", re.MULTILINE
)
_LATER_SECTION = re.compile(r"\n(?!Keyword)[A-Z][\w ]*:$", re.MULTILINE)
_CONTEXT = re.compile(r"""['"]?(?:\w+\.)*ToolContext\b""")


class Parameters(Protocol):
    schema: dict[str, Any]
    context: str | None
    """The parameter that takes the ToolContext, if there is one."""
    varying: frozenset[str]
    """The fields, at any depth, whose defaults may differ from call to call."""

    def parse(self, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values to call with, and the same as JSON data. Raises ToolError."""


def split_docstring(doc: str | None) -> tuple[str, dict[str, str]]:
    """The description, and what a Google- or Sphinx-style docstring says of each parameter."""
    text = inspect.cleandoc(doc or "")
    start = found.start() if (found := _SECTION.search(text)) else len(text)
    listed = _PARAMETER.findall(_LATER_SECTION.split(text[start:])[0])
    described = {name: " ".join(said.split()) for name, said in listed}
    return text[:start].strip(), described


def docstring(fn: Callable[..., Any]) -> str | None:
    return (fn.func if isinstance(fn, partial) else fn).__doc__


def local_names(fn: Callable[..., Any], names: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `names` that the postponed annotations of `fn` mention."""
    code = getattr(fn, "__annotations__", {}).values()
    words = re.findall(r"\w+", " ".join(text for text in code if isinstance(text, str)))
    return {word: names[word] for word in words if word in names}


def faults(error: ValidationError) -> str:
    """What is wrong, in words that a model can act on."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
        for fault in error.errors()[:10]
    )


def parse_model(model: type[BaseModel], text: str) -> Any:
    """A model's JSON as an instance, or a ToolError that says what would be valid."""
    try:
        return model.model_validate_json(text.strip() or "{}")
    except ValidationError as error:
        names = [field.alias or name for name, field in model.model_fields.items()]
        raise ToolError(
            f"Invalid arguments. {faults(error)}. Send one JSON object with the fields {names}."
        ) from None


class Signature:
    """The parameters of a Python function."""

    def __init__(
        self, name: str, fn: Callable[..., Any], skip_self: bool, names: Mapping[str, Any]
    ) -> None:
        self.context: str | None = None
        self._names: list[str] = []
        described = split_docstring(docstring(fn))[1]
        bound = fn.keywords if isinstance(fn, partial) else {}  # not the model's to see or set
        fields: dict[str, Any] = {}
        try:
            for parameter in list(inspect.signature(fn).parameters.values())[skip_self:]:
                if parameter.name in bound:
                    continue
                hint = _hint(fn, parameter, names)
                if _is_context(hint) or (hint is Any and parameter.name == "ctx"):
                    self.context = parameter.name
                else:  # numbered fields, since pydantic reserves some names
                    fields[f"p{len(fields)}"] = _field(name, parameter, hint, described)
                    self._names.append(parameter.name)
            config = ConfigDict(extra="forbid", allow_inf_nan=False, cache_strings=False)
            self._model: type[BaseModel] = create_model(name, __config__=config, **fields)
            self.schema = self._model.model_json_schema()
        except (NameError, PydanticUserError) as error:
            raise GraphDefinitionError(
                f"Tool {name!r} has a parameter that a model cannot fill: {error} "
                "Use JSON types or pydantic models, and pass dependencies through ctx.context."
            ) from None
        self.varying = frozenset(
            field
            for shape in (self.schema, *self.schema.get("$defs", {}).values())
            for field, about in shape.get("properties", {}).items()
            if field not in shape.get("required", ()) and "default" not in about
        )
        self._has_sets = "uniqueItems" in json.dumps(self.schema)

    def parse(self, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
        parsed = parse_model(self._model, text)
        values = dict(zip(self._names, vars(parsed).values(), strict=True))
        shown = parsed.model_dump(mode="json", by_alias=True, warnings=False)
        if "true" in text or "false" in text:  # pydantic would take these for 1 and 0
            for key, given in json.loads(text).items():
                if type(given) is bool and type(shown.get(key)) in (int, float):
                    raise ToolError(f"Invalid arguments. {key}: Input should be a number.")
        return values, _sort_sets(values, shown) if self._has_sets else shown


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


def _is_context(hint: Any) -> bool:
    options = typing.get_args(hint)
    hint = options[0] if type(None) in options[1:] else hint
    return (typing.get_origin(hint) or hint) is ToolContext


def _hint(fn: Callable[..., Any], parameter: inspect.Parameter, names: Mapping[str, Any]) -> Any:
    """Resolved alone, so that a return type which cannot be resolved does no harm."""
    if parameter.annotation is parameter.empty:
        return Any
    if isinstance(parameter.annotation, str) and _CONTEXT.match(parameter.annotation):
        return ToolContext  # it, or its argument, may be imported for type checkers only
    holder = type("Holder", (), {"__annotations__": {"it": parameter.annotation}})
    scope = getattr(inspect.unwrap(getattr(fn, "func", fn)), "__globals__", {})
    return typing.get_type_hints(holder, scope, dict(names), include_extras=True)["it"]


def _field(tool: str, parameter: inspect.Parameter, hint: Any, described: dict[str, str]) -> Any:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise GraphDefinitionError(
            f"Tool {tool!r} takes {parameter}, which a model cannot fill. Name each parameter."
        )
    default, said = parameter.default, described.get(parameter.name)
    parts = [Field(description=said)] if said else []
    if isinstance(default, FieldInfo):
        parts, default = [*parts, default], parameter.empty
    annotated = Annotated[hint, *parts, Field(alias=parameter.name)]
    return annotated if default is parameter.empty else (annotated, default)
