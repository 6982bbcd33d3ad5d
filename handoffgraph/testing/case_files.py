"""Reading a simulation's cases from a file."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from ..core import InvalidInputError
from .simulation import Case

_BETWEEN_CASES = re.compile(r"(?:[\s,\ufeff]+|#.*|//.*)*+")
"""Blank lines, commas, comments, and the byte-order mark of each file that was joined into one."""
_EXAMPLE = '{"id": "refund", "opening": "Refund order 17."}'


def read_cases(
    path: str | os.PathLike[str], validate: Callable[[Case], object] | None = None
) -> list[Case]:
    """Read cases for `simulate` from a UTF-8 file, in which each is a JSON object.

    A case takes one line or several, and all may be in one JSON list. Between cases there may be
    blank lines, and comments that begin with `#` or `//`.

    Args:
        path: The file.
        validate: Takes each case, and may raise `InvalidInputError`, to which its line is added.

    Returns:
        The cases, in the file's order.

    Raises:
        InvalidInputError: The file cannot be read or has no case, a case is not valid, or two have
            one id. The message names the line.
    """
    cases = []
    line_of: dict[str, int] = {}
    try:
        for line, value in _values(_read_text(Path(path))):
            case = _case(line, value, validate)
            if case.id in line_of:
                raise _LineError(
                    line, f"Line {line_of[case.id]} has the id {case.id!r} too. Give each its own."
                )
            line_of[case.id] = line
            cases.append(case)
    except _LineError as error:
        line, problem = error.args
        raise InvalidInputError(f"{path}, line {line}: {problem}") from None
    if not cases:
        raise InvalidInputError(f"{path} has no cases. Write one on each line, like {_EXAMPLE}")
    return cases


class _LineError(Exception):
    """Has a line's number, and what is wrong there."""


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except OSError as error:
        raise InvalidInputError(f"Cannot read the cases in {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _LineError(line, "This is not UTF-8. Save the file as UTF-8.") from None


def _case(line: int, value: Any, validate: Callable[[Case], object] | None) -> Case:
    if not isinstance(value, dict):
        raise _LineError(line, f"A case is a JSON object, like {_EXAMPLE}")
    try:
        case = Case.of(value)
        if validate:
            validate(case)
    except InvalidInputError as error:
        raise _LineError(line, str(error)) from None
    return case


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value, or each item of the one list, with the line on which it begins."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_refuse_constant)
    start = _next_value(text, 0)
    in_list = text.startswith("[", start)
    if in_list:
        start = _next_value(text, start + 1)
    line = text.count("\n", 0, start) + 1
    while start < len(text):
        if in_list and text[start] == "]":
            in_list = False
            end = start + 1
        else:
            value, end = _decode(decoder, text, start, line)
            yield line, value
        following = _next_value(text, end)
        line += text.count("\n", start, following)
        start = following
    if in_list:
        raise _LineError(line, "The list of cases has no end. If none is missing, add a ].")


def _next_value(text: str, start: int) -> int:
    between = _BETWEEN_CASES.match(text, start)
    assert between  # it may be empty
    return between.end()


def _decode(decoder: json.JSONDecoder, text: str, start: int, line: int) -> tuple[Any, int]:
    try:
        return decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        where = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise _LineError(line, f"This case is not JSON: {where}. {_fix(error)}") from None
    except ValueError as error:
        raise _LineError(line, str(error)) from None
    except RecursionError:
        raise _LineError(line, "This case is nested too deeply. Flatten it.") from None


def _fix(error: json.JSONDecodeError) -> str:
    """Return what to do about the character at which reading stopped."""
    rest = error.doc[error.pos : error.pos + 20].lstrip(", ")
    if rest.startswith(("'", "\u2018", "\u2019", "\u201c", "\u201d")):
        return 'Put text in straight double quotes: "text".'
    if rest.startswith("```"):
        return "Remove the lines of backticks."
    if rest.startswith(("True", "False", "None")):
        return "Write true, false and null."
    if rest.startswith(("}", "]")):
        return "Remove any comma before a closing bracket, and match each bracket."
    if "control character" in error.msg:
        return r"Close the quote, and write a line break in a text as \n and a tab as \t."
    if "escape" in error.msg:
        return r"Write a backslash as \\."
    if "\0" in rest:
        return "Save the file as UTF-8."
    return f"Check its quotes, commas and brackets. A case looks like {_EXAMPLE}"


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return an object's items. Of two with one key, JSON's readers would drop the first."""
    items = {}
    for key, value in pairs:
        if key in items:
            raise ValueError(f"The key {key!r} is given twice. Give it once.")
        items[key] = value
    return items


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON. Write a number, or null.")
