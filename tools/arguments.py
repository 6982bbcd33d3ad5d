"""A call's arguments: parsing them, getting them back after a pause, and telling a repeat."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from ..core import isolate, same
from .definition import Tool
from .errors import ToolError


class Arguments(NamedTuple):
    """A call's arguments, once they have passed validation."""

    values: dict[str, Any]
    """What the function is called with."""
    shown: dict[str, Any]
    """The same as JSON data, for approvers and the journal."""
    text: str
    """The JSON that they were parsed from, after any repair."""
    asked: dict[str, Any] | None = None
    """What was first shown, if an approver has changed it."""


def _as_text(given: str | Mapping[str, Any]) -> str:
    try:
        return given if isinstance(given, str) else to_json(given).decode()
    except PydanticSerializationError as error:
        raise ToolError(f"Invalid arguments. {error}.") from None


def parse(tool: Tool, given: str | Mapping[str, Any], *, repairs: bool = True) -> Arguments:
    """Validate arguments, given as JSON or as a mapping. Raise a ToolError if they are invalid."""
    parsed = tool.parameters.parse(_as_text(given), repairs=repairs)
    return Arguments(parsed.values, parsed.shown, parsed.text)


def restore(tool: Tool, text: str, shown: dict[str, Any]) -> Arguments:
    """Return the values that `text` gave when they were `shown`.

    A default may be new each time, and a validator may change a value each time that it runs, so
    neither the text nor the shown data is always the one to parse.
    """
    fresh = parse(tool, text)
    if fresh.shown == shown:
        return fresh
    attempts = [fresh]
    for candidate in (_filled(_given(text), fresh.shown, shown), shown):
        with suppress(ToolError):
            attempts.append(parse(tool, candidate))
    values = {}
    for key, value in shown.items():
        fits = [each for each in attempts if key in each.shown and each.shown[key] == value]
        if fits:
            values[key] = fits[0].values[key]
        elif key in fresh.shown and same(fresh.values[key], fresh.shown[key]):
            values[key] = isolate(value)  # plain JSON stands for itself
    if not values.keys() == shown.keys() == fresh.shown.keys():
        raise ToolError("The tool's parameters have changed since this call. It did not run.")
    return Arguments(values, shown, text)


def revise(tool: Tool, text: str, shown: dict[str, Any], edit: Any) -> Arguments:
    """Parse an edit of `shown`. What it leaves alone does not pass its validators a second time.

    An edit is never repaired: whoever blanked an amount did not choose its default.
    """
    if isinstance(edit, Mapping):
        edit = _kept(_given(text), shown, _given(_as_text(edit)))
    return parse(tool, edit, repairs=False)


def parse_edit(tool: Tool, shown: dict[str, Any], edit: Any) -> Arguments:
    """Do what `revise` does, for a caller that knows a call only as it was shown."""
    text = _as_text(shown)
    with suppress(ToolError):  # this drops each null that stands for a default
        text = parse(tool, shown).text
    return revise(tool, text, shown, edit)


def repeats(tool: Tool, arguments: Arguments, earlier: dict[str, Any]) -> bool:
    """Whether an earlier call had these arguments, but for defaults that are new each time."""
    if arguments.shown == earlier:
        return True
    with suppress(ToolError):  # 9 and 9.00 are one Decimal, and two zones may show one moment
        if (parse(tool, earlier).values == arguments.values) is True:
            return True
    varying = tool.parameters.varying
    return bool(varying) and _alike(_given(arguments.text), arguments.shown, earlier, varying)


def _given(text: str) -> Any:
    return json.loads(text.strip() or "{}")


def _filled(given: Any, fresh: Any, shown: Any) -> Any:
    """Return `given`, with the shown value for each default that came out differently."""
    if fresh == shown:
        return given
    if type(given) is type(fresh) is type(shown) is list:
        return [_filled(*parts) for parts in zip(given, fresh, shown, strict=False)]
    if type(given) is type(fresh) is type(shown) is dict:
        filled = dict(given)
        for key, value in shown.items():
            if fresh.get(key) != value:
                filled[key] = _filled(given[key], fresh.get(key), value) if key in given else value
        return filled
    return given


def _kept(given: Any, shown: Any, edit: Any) -> Any:
    """Return `edit`, with what was `given` in place of each part that is still as shown."""
    if type(given) is type(shown) is type(edit) is list and len(given) == len(shown):
        return _kept_items(given, shown, edit)
    if type(given) is type(shown) is type(edit) is dict:
        return _kept_fields(given, shown, edit)
    return given if edit == shown else edit


def _kept_items(given: list[Any], shown: list[Any], edit: list[Any]) -> list[Any]:
    if len(edit) == len(shown):
        return list(map(_kept, given, shown, edit))
    # Items were added or removed, so each is known by its value and not by its place.
    kept = []
    for item in edit:
        if item in shown:
            kept.append(_kept(given[shown.index(item)], item, item))
        else:
            kept.append(item)
    return kept


def _kept_fields(
    given: dict[str, Any], shown: dict[str, Any], edit: dict[str, Any]
) -> dict[str, Any]:
    kept = {}
    for key, value in edit.items():
        was_shown_as_none = key in shown and shown[key] is None
        if key in given and key in shown:
            kept[key] = _kept(given[key], shown[key], value)
        elif key not in given and was_shown_as_none and value is None:
            continue  # it was left out, and its type may not take the None that is its default
        else:
            kept[key] = value
    return kept


def _alike(given: Any, now: Any, earlier: Any, varying: frozenset[str]) -> bool:
    """Whether `now` equals `earlier`, apart from the `varying` fields that were not `given`."""
    if type(given) is type(now) is type(earlier) is list and len(given) == len(now) == len(earlier):
        return all(_alike(*parts, varying) for parts in zip(given, now, earlier, strict=True))
    if type(given) is type(now) is type(earlier) is dict and now.keys() == earlier.keys():
        return all(
            _alike(given.get(key, {}), now[key], earlier[key], varying)
            for key in now
            if key in given or key not in varying
        )
    return bool(now == earlier)
