"""Dividing a function's docstring between a tool's description and those of its parameters.

docstring-parser drops what it does not know, such as the text after a section, and gives up on a
whole docstring for one odd line. So it is shown one entry at a time. An entry is cut out only if
it was read whole, and all else stays in the description as its author wrote it.
"""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from ...core import signature_of

Style = Literal["GOOGLE", "NUMPYDOC", "REST"]

_PARAMETERS_TITLE = re.compile(
    r"(?:(?:keyword|other|optional|required) )?(?:args?|arguments?|params|parameters?|kwargs):?",
    re.IGNORECASE,
)
_TITLE = re.compile(r"[A-Z][\w ]*:")
_UNDERLINE = re.compile(r"-{3,}|={3,}")
_SPHINX_FIELD = re.compile(r":(param|parameter|arg|argument|key|keyword|kwarg|type|kwtype) ")
_WORD = re.compile(r"\w+")


class Docs(NamedTuple):
    """What a docstring says of a function, and of each of its parameters."""

    description: str
    parameters: dict[str, str]


class _Block(NamedTuple):
    """Lines that may describe a parameter, and the lines of the heading that they are under."""

    style: Style
    lines: range
    heading: range = range(0)


class _Entry(NamedTuple):
    """What one block says. `names` has several where they share it, as in `x, y : int`."""

    names: list[str]
    type: str
    text: str


def read_docs(fn: Callable[..., Any]) -> Docs:
    """Divide the docstring of `fn`, in Google, Sphinx or NumPy style or a mix of them.

    An entry for a parameter that the model does not see, such as `ctx` or one that a `partial`
    binds, leaves the description too. It is for programmers, and would invite the model to send it.
    """
    function = fn.func if isinstance(fn, partial) else fn
    lines = inspect.cleandoc(function.__doc__ or "").splitlines()
    blocks = list(_blocks(lines))
    if not blocks:
        return Docs("\n".join(lines).strip(), {})
    parameters = signature_of(function).parameters
    entries: dict[str, list[_Entry]] = {}
    moved: set[_Block] = set()
    for block in blocks:
        entry = _read(block.style, "\n".join(lines[number] for number in block.lines))
        if entry is None:
            continue
        known = [name for name in entry.names if name in parameters]
        for name in known:
            entries.setdefault(name, []).append(entry)
        if known == entry.names:
            moved.add(block)

    described = {name: _describe(parameters[name], found) for name, found in entries.items()}
    return Docs(_remainder(lines, blocks, moved), described)


def _blocks(lines: list[str]) -> Iterator[_Block]:
    """Find each Sphinx field for a parameter, and each entry under a heading for parameters."""
    number = 0
    while number < len(lines):
        if _SPHINX_FIELD.match(lines[number]):
            found = [_Block("REST", _with_continuation(lines, number))]
        elif _PARAMETERS_TITLE.fullmatch(lines[number].rstrip()):
            found = list(_section(lines, number))
        else:
            found = []
        yield from found
        number = found[-1].lines.stop if found else number + 1


def _section(lines: list[str], title: int) -> Iterator[_Block]:
    """Find the entries under the title on that line."""
    style: Style = "NUMPYDOC" if _is_underlined(lines, title) else "GOOGLE"
    heading = range(title, title + (2 if style == "NUMPYDOC" else 1))
    first = _next_text(lines, heading.stop)
    number = first
    while number < len(lines) and not _starts_section(lines, number):
        if style == "GOOGLE" and _indent(lines[number]) == 0:
            # Entries may stand at the margin, but only straight under their title.
            after_gap = not lines[number - 1].strip()
            if after_gap or _indent(lines[first]) > 0:
                return
        block = _Block(style, _with_continuation(lines, number), heading)
        yield block
        number = _next_text(lines, block.lines.stop)


def _starts_section(lines: list[str], number: int) -> bool:
    line = lines[number].rstrip()
    if _TITLE.fullmatch(line) or _SPHINX_FIELD.match(line):
        return True
    return _is_underlined(lines, number)


def _is_underlined(lines: list[str], number: int) -> bool:
    below = lines[number + 1] if number + 1 < len(lines) else ""
    return _UNDERLINE.fullmatch(below.rstrip()) is not None


def _with_continuation(lines: list[str], start: int) -> range:
    """Return that line's number, and those of the lines that are indented under it."""
    stop = start + 1
    following = _next_text(lines, stop)
    while following < len(lines) and _indent(lines[following]) > _indent(lines[start]):
        stop = following + 1
        following = _next_text(lines, stop)
    return range(start, stop)


def _next_text(lines: list[str], number: int) -> int:
    while number < len(lines) and not lines[number].strip():
        number += 1
    return number


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _read(style: Style, block: str) -> _Entry | None:
    """Read one entry. Return None if it is not one, or if any of its words would be lost."""
    block = textwrap.dedent(block)
    field = _SPHINX_FIELD.match(block)
    if field:
        block = block[field.end() :]

    entry = _parse(style, block)
    if entry is None:
        return None
    kept = _WORD.findall(" ".join([*entry.names, entry.type, entry.text]))
    if sorted(kept) != sorted(_WORD.findall(block)):
        return None
    if field and field[1] in ("type", "kwtype"):
        return _Entry(entry.names, f"{entry.type} {entry.text}".strip(), "")
    return entry


def _parse(style: Style, block: str) -> _Entry | None:
    """Have docstring-parser read a docstring that holds only this block.

    The type is taken as it was written, since the library's own leaves out defaults and remarks.
    """
    from docstring_parser import DocstringStyle, ParseError, parse  # not needed at start-up

    alone = {
        "GOOGLE": f"\nArgs:\n{textwrap.indent(block, '    ')}",
        "NUMPYDOC": f"\nParameters\n----------\n{block}",
        "REST": f"\n:param {block}",
    }
    try:
        [found] = parse(alone[style], DocstringStyle[style]).params
    except (ParseError, IndexError, ValueError):
        return None

    if style == "GOOGLE":
        written_type = found.args[1].removeprefix(found.arg_name).strip()
        if written_type.startswith("(") and written_type.endswith(")"):
            written_type = written_type[1:-1]
    elif style == "NUMPYDOC":
        written_type = block.splitlines()[0].partition(":")[2]
    else:
        written_type = " ".join(found.args[1:-1])
    names = [name.strip(" `*") for name in found.arg_name.split(",")]
    return _Entry(names, _one_line(written_type), _one_line(found.description or ""))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _describe(parameter: inspect.Parameter, entries: list[_Entry]) -> str:
    """Join a parameter's entries. A type follows in brackets if it adds to the signature."""
    text = " ".join(entry.text for entry in entries if entry.text)
    types = ", ".join(entry.type for entry in entries if _adds_to(parameter, entry.type))
    if text and types:
        return f"{text} ({types})"
    return text or types


def _adds_to(parameter: inspect.Parameter, written_type: str) -> bool:
    if parameter.default is not parameter.empty:
        written_type = written_type.removesuffix(", optional")
    annotation = parameter.annotation
    if not isinstance(annotation, str):
        annotation = inspect.formatannotation(annotation)
    return written_type not in ("", annotation)


def _remainder(lines: list[str], blocks: list[_Block], moved: set[_Block]) -> str:
    """Return the docstring without the moved entries, and without headings that they emptied."""
    cut = {number for block in moved for number in (*block.heading, *block.lines)}
    cut -= {number for block in blocks if block not in moved for number in block.heading}
    kept: list[str] = []
    for number, line in enumerate(lines):
        if number in cut:
            continue
        doubles_gap = not line.strip() and kept[-1:] == [""]
        if not (doubles_gap and number - 1 in cut):
            kept.append(line)
    return "\n".join(kept).strip()
