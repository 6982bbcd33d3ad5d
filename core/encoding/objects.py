"""Objects of users' classes: taking them apart, and putting them together again."""

from __future__ import annotations

import dataclasses
import re
from enum import Enum
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import ErrorDetails

from ..data_masks import ANY_MARK
from ..errors import IncompatibleThreadError

Fields = dict[str, Any]


def take_apart(value: Any) -> tuple[Fields, Fields] | None:
    """Return an object's fields, and the rest of what it needs to come back equal.

    Return None unless it is a pydantic model, a dataclass or a named tuple.
    """
    if isinstance(value, Enum):  # it may be a named tuple or a dataclass too
        return None
    if isinstance(value, BaseModel):
        return _take_model_apart(value)
    if dataclasses.is_dataclass(type(value)):
        return _take_dataclass_apart(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict(), {}
    return None


def _take_model_apart(model: BaseModel) -> tuple[Fields, Fields]:
    declared = type(model).model_fields
    fields = {name: item for name, item in vars(model).items() if name in declared}
    rest: Fields = {}
    if unset := [name for name in fields if name not in model.model_fields_set]:
        rest["unset"] = unset
    if model.__pydantic_private__:
        rest["private"] = model.__pydantic_private__
    if model.model_extra:
        fields |= model.model_extra
    return fields, rest


def _take_dataclass_apart(value: Any) -> tuple[Fields, Fields]:
    cls = type(value)
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    rest = {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if name not in fields and not isinstance(getattr(cls, name, None), cached_property)
    }
    return fields, rest


def has_room(cls: Any, fields: Fields) -> bool:
    """Return whether the class takes these fields, which its shape alone does not always say."""
    if issubclass(cls, BaseModel):
        if cls.model_config.get("extra") == "allow":
            return True
        return not fields.keys() - cls.model_fields
    if issubclass(cls, tuple):
        return tuple(fields) == getattr(cls, "_fields", ())
    return True


def put_together(cls: Any, fields: Fields, rest: Fields) -> Any:
    """Return the object as it was stored. No validator runs, as one might change a value again."""
    if issubclass(cls, tuple):
        return cls(**fields)
    value = object.__new__(cls)
    state = _model_state(cls, fields, rest) if issubclass(cls, BaseModel) else fields | rest
    for name, item in state.items():
        object.__setattr__(value, name, item)
    return value


def _model_state(cls: type[BaseModel], fields: Fields, rest: Fields) -> Fields:
    extra = {name: item for name, item in fields.items() if name not in cls.model_fields}
    allows_extra = cls.model_config.get("extra") == "allow"
    no_private: Fields | None = {} if cls.__private_attributes__ else None
    return {
        "__dict__": {name: item for name, item in fields.items() if name not in extra},
        "__pydantic_extra__": extra if allows_extra else None,
        "__pydantic_fields_set__": set(fields) - set(rest.get("unset", ())),
        "__pydantic_private__": rest.get("private", no_private),
    }


def migrate(cls: Any, fields: Fields) -> Any:
    """Return an object of a class that has changed since it was stored, through its validation.

    Raises:
        IncompatibleThreadError: The fields do not fit. One is dropped only if the class says so.
    """
    try:
        if not issubclass(cls, BaseModel):
            return _construct(cls, fields)
        if cls.__pydantic_root_model__:
            return cls.model_validate(fields["root"])
        return _validate(cls, fields)
    except ValidationError as error:
        faults = _describe(error)
    except TypeError as error:
        faults = str(error)
    except (ValueError, LookupError) as error:  # from the class's own code, so it may quote content
        faults = f"it raised {type(error).__name__}"
    raise IncompatibleThreadError(
        f"A stored {cls.__name__} does not fit the class as it is now ({faults}). Give new fields "
        "a default. Take an old field with an alias or a validator, or drop it with "
        'model_config = ConfigDict(extra="ignore").'
    )


def _validate(cls: type[BaseModel], fields: Fields) -> BaseModel:
    """Validate a model's fields. One that was masked keeps its mark, whatever type it declares."""
    extra = cls.model_config.get("extra") or "forbid"
    try:
        return cls.model_validate(fields, by_alias=True, by_name=True, extra=extra)
    except ValidationError as error:
        faulty = {fault["loc"][0] for fault in error.errors() if _is_about_mark(fault)}
        marked: Fields = {name: (Any, None) for name in cls.model_fields if name in faulty}
        if not marked:
            raise
    lenient = create_model(cls.__name__, __base__=cls, **marked)
    parts = take_apart(lenient.model_validate(fields, by_alias=True, by_name=True, extra=extra))
    assert parts
    model: BaseModel = put_together(cls, *parts)
    return model


def _is_about_mark(fault: ErrorDetails) -> bool:
    given = fault["input"]
    return bool(fault["loc"] and isinstance(given, str) and re.search(ANY_MARK, given))


def _construct(cls: Any, fields: Fields) -> Any:
    """Call a dataclass or a named tuple, then set the fields that its constructor does not take."""
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    set_later = {field.name for field in declared if not field.init}
    value = cls(**{name: item for name, item in fields.items() if name not in set_later})
    for name in set_later & fields.keys():
        object.__setattr__(value, name, fields[name])
    return value


def _describe(error: ValidationError) -> str:
    faults = []
    for fault in error.errors():
        place = ".".join(map(str, fault["loc"]))
        faults.append(f"{place}: {fault['msg']}")
    return "; ".join(faults)
