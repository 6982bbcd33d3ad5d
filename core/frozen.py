"""Values that may be read and not changed.

A frozen value is a copy whose class is a subclass of the original's, with every method that would
change it replaced. So `isinstance`, `==`, `json.dumps` and the class's own methods work as usual.
"""

from __future__ import annotations

import dataclasses
from abc import ABCMeta
from collections import OrderedDict, defaultdict, deque
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from types import MemberDescriptorType
from typing import Any, NoReturn

from pydantic import BaseModel

from .errors import InvalidUpdateError
from .values import FROZEN, isolate

_CONTAINERS = (list, OrderedDict, dict, set, deque, bytearray)
"""The changeable built-in types, each before its own base."""

_CONTAINER_CHANGES = (
    *("__setitem__", "__delitem__", "__iadd__", "__imul__"),
    *("__ior__", "__iand__", "__isub__", "__ixor__"),
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear"),
    *("sort", "reverse", "rotate", "move_to_end", "subtract"),
    *("update", "difference_update", "intersection_update", "symmetric_difference_update"),
)


def freeze(value: Any, advice: str) -> Any:
    """Return a copy of `value` that raises InvalidUpdateError, with `advice`, if it is changed.

    That holds at any depth for containers, pydantic models and dataclasses. An object of any other
    class is only copied. A change to a plain copy would seem to work, and be lost.
    """
    if type(value) in FROZEN:
        return value
    try:
        return _Copier(advice, {}).copy(value)
    except RecursionError:  # far deeper than any store takes
        return isolate(value)


class _Frozen:
    """The first base of every frozen class. Each way to copy one gives a plain value."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keep the hook of a user's class, which may register subclasses, from seeing this one."""

    def __thawed__(self) -> Any:
        """Return an equal value that is plain at every depth."""
        return _Copier(None, {}).copy(self)

    def __copy__(self) -> Any:
        return self.__thawed__()

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Any:
        return _Copier(None, {} if memo is None else memo).copy(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__thawed__().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.__thawed__())


class _Copier:
    """Copies a value: frozen with `advice`, or plain if that is None."""

    def __init__(self, advice: str | None, copies: dict[int, Any]) -> None:
        self._advice = advice
        self._copies = copies

    def copy(self, value: Any) -> Any:
        """Return a copy of `value`. A part that appears twice is copied once."""
        if type(value) in FROZEN or isinstance(value, Enum):
            return value
        if id(value) in self._copies:
            return self._copies[id(value)]

        cls = value.__class__  # for a frozen value too, this is the plain class
        if cls is tuple or (isinstance(value, tuple) and hasattr(cls, "_make")):  # or a named one
            return tuple.__new__(cls, self._each(value))
        base = _base_of(cls)
        if base is None:
            return isolate(value)

        made_class = cls if self._advice is None else _frozen_class(cls, self._advice)
        made = base.__new__(made_class)
        self._copies[id(value)] = made  # before its parts, which may lead back to it
        self._copy_items(value, made, base)
        if cls is not base:
            self._copy_attributes(value, made, cls)
        return made

    def _each(self, items: Any) -> Any:
        if FROZEN.issuperset(map(type, items)):
            return items
        return [self.copy(item) for item in items]

    def _copy_items(self, value: Any, made: Any, base: Any) -> None:
        """Fill a container through its built-in base, whose methods do not refuse."""
        if base is dict or base is OrderedDict:
            for key, item in base.items(value):
                base.__setitem__(made, key, self.copy(item))
        elif base is deque:
            base.__init__(made, self._each(value), value.maxlen)
        elif base is not object:
            base.__init__(made, self._each(value))

    def _copy_attributes(self, value: Any, made: Any, cls: type) -> None:
        for name, item in getattr(value, "__dict__", {}).items():
            vars(made)[name] = self.copy(item)
        for slot in _slots_of(cls):
            with suppress(AttributeError):  # it is empty
                slot.__set__(made, self.copy(slot.__get__(value)))


@lru_cache(maxsize=1024)
def _base_of(cls: type) -> Any:
    """Return the built-in type that holds a class's data, or None if it cannot be frozen."""
    for container in _CONTAINERS:
        if issubclass(cls, container):
            return container
    if issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls):
        with suppress(TypeError):  # it extends another built-in type, such as Exception
            object.__new__(cls)
            return object
    return None


@lru_cache(maxsize=1024)
def _slots_of(cls: type) -> list[MemberDescriptorType]:
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    return [member for member in members if isinstance(member, MemberDescriptorType)]


@lru_cache(maxsize=1024)
def _frozen_class(cls: type, advice: str) -> type:
    """Return the subclass of `cls` whose instances refuse every change with `advice`."""

    def refuse(self: Any, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise InvalidUpdateError(f"This {cls.__name__} cannot be changed in place. {advice}")

    def make_plain(frozen: type, /, *args: Any, **kwargs: Any) -> Any:
        return cls(*args, **kwargs)

    def read_default(self: Any, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        return freeze(self.default_factory(), advice)

    members: dict[str, Any] = {
        "__slots__": (),
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__class__": property(lambda self: cls),  # what models and dataclasses compare in `==`
        "__new__": make_plain,  # for code that builds another with `type(value)(...)`
        "__setattr__": refuse,
        "__delattr__": refuse,
    }
    if issubclass(cls, _CONTAINERS):
        members |= {name: refuse for name in _CONTAINER_CHANGES if hasattr(cls, name)}
        members["copy"] = _Frozen.__thawed__
    if issubclass(cls, defaultdict):
        members["__missing__"] = read_default
    if issubclass(cls, BaseModel):
        members["model_construct"] = cls.model_construct
        members["model_dump"] = _on_plain_copy("model_dump")
        members["model_dump_json"] = _on_plain_copy("model_dump_json")

    # The class's own metaclass is passed over: pydantic's would build the whole schema again.
    builder: Any = ABCMeta if isinstance(cls, ABCMeta) else type
    frozen: type = builder.__new__(type(cls), cls.__name__, (_Frozen, cls), members)
    return frozen


def _on_plain_copy(method: str) -> Any:
    """Return a method that runs on a plain copy. pydantic picks a union's branch by exact type."""

    def run(self: _Frozen, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.__thawed__(), method)(*args, **kwargs)

    return run
