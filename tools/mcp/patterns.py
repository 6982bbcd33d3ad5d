"""Validating against a JSON Schema whose patterns are ECMAScript, as the standard has them.

`jsonschema` gives patterns to Python's `re`, which lacks `\\p{L}` and `(?<name>...)`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any

from jsonschema import FormatChecker, ValidationError, validators  # type: ignore[import-untyped]
from referencing import Registry


def make_validator(schema: dict[str, Any]) -> Any:
    """Return a validator for `schema`, or raise jsonschema's SchemaError."""
    draft = validators.validator_for(schema, validators.Draft202012Validator)
    formats = FormatChecker(formats=())
    formats.checks("regex", raises=re.error)(_is_pattern)
    draft.check_schema(schema, format_checker=formats)

    # A reference to a root that names its draft would lead back to that draft's own validator.
    unnamed = {keyword: rule for keyword, rule in schema.items() if keyword != "$schema"}
    # With a registry of its own, the validator fetches no URL that a $ref names.
    return _with_ecmascript(draft)(unnamed, registry=Registry())


@lru_cache(maxsize=1024)
def _searcher(pattern: str) -> Callable[[str], object]:
    """Return a function that finds `pattern` in a text, or gives None.

    Servers in Python send patterns such as `(?P<name>...)` or `\\Z`. They are tried before
    ECMAScript's lenient mode, which would read `\\Z` as a letter.
    """
    from regress import Regex, RegressError

    with suppress(RegressError):
        return Regex(pattern, "u").find
    try:
        return re.compile(pattern).search
    except re.error:
        with suppress(RegressError):
            return Regex(pattern).find
        raise


def _matches(pattern: str, text: str) -> bool:
    return _searcher(pattern)(text) is not None


def _is_pattern(pattern: object) -> bool:
    if isinstance(pattern, str):
        _searcher(pattern)
    return True


@cache
def _with_ecmascript(draft: Any) -> Any:
    keywords: dict[str, Any] = {"pattern": _pattern, "patternProperties": _pattern_properties}
    for keyword in ("additionalProperties", "unevaluatedProperties"):
        if keyword in draft.VALIDATORS:
            keywords[keyword] = partial(_other_properties, draft.VALIDATORS[keyword])
    return validators.extend(draft, keywords)


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Any]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: Any, value: Any, schema: Any) -> Iterator[Any]:
    if not isinstance(value, dict):
        return
    for pattern, rule in rules.items():
        for key, item in value.items():
            if _matches(pattern, key):
                yield from validator.descend(item, rule, path=key, schema_path=pattern)


def _other_properties(check: Any, validator: Any, rule: Any, value: Any, schema: Any) -> Any:
    """Run a keyword for the remaining keys, with those that a pattern matches listed by name."""
    if isinstance(value, dict) and "patternProperties" in schema:
        schema = dict(schema)
        patterns = schema.pop("patternProperties")
        matched = [key for key in value if any(_matches(each, key) for each in patterns)]
        schema["properties"] = dict.fromkeys(matched, True) | schema.get("properties", {})
    return check(validator, rule, value, schema)
