"""Everything that is printed goes through here, so that nobody's text drives the terminal."""

import json
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any

from pydantic_core import to_jsonable_python
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from .. import OpenCall, Part, describe_part
from ..hosting import read_message

_JOINERS = "\u200c\u200d"  # emoji and several scripts need these
_ONE_LINE = json.JSONEncoder(ensure_ascii=False)
_PASSWORD = re.compile(r"(\w:/+[^:/@\s]*:).*(?=@)|(password\s*=\s*)(?:'[^']*'|[^\s&]+)", re.I)


def plain(text: str) -> str:
    """Return text as one line, in which controls are spelt out, as in Python."""
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(char: str) -> str:
    harmless = char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
    return char if harmless else ascii(char)[1:-1]


def prose(text: str) -> str:
    """Return text with its later lines indented, so that none passes for a speaker or a prompt."""
    return "\n    ".join(plain(line.replace("\t", "    ")) for line in text.split("\n"))


def without_passwords(text: str) -> str:
    """Return text with the passwords of its URLs and connection strings starred out."""
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)


def write(text: str, style: str = "", end: str = "\n", stderr: bool = False) -> None:
    """Print text as `prose`, in one of Rich's styles."""
    Console(stderr=stderr, soft_wrap=True).print(Text(prose(text), style), end=end)


def write_labelled(lines: Iterable[tuple[str, str]]) -> None:
    """Print each text as `prose`, after its label in bold. There may be thousands."""
    console = Console(soft_wrap=True)

    @cache
    def styled(label: str) -> str:
        with console.capture() as captured:
            console.print(Text(f"{plain(label)}: ", "bold"), end="")
        return captured.get()

    sys.stdout.write("".join(f"{styled(label)}{prose(text)}\n" for label, text in lines))


def complain(text: str) -> None:
    """Print an error to stderr, as one line with no password in it."""
    write(plain(without_passwords(f"Error: {text}")), "red", stderr=True)


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Show a bar on stderr, if that is a terminal, and give the function that counts a step."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=total)
        yield lambda: progress.advance(task)


def raw(text: str) -> None:
    """Print text unchanged. It is for JSON and Mermaid, which have their own escapes."""
    sys.stdout.write(text.rstrip("\n") + "\n")


def jsonable(value: Any, *, names_parts: bool = False) -> Any:
    """Return any value as plain data. Text bypasses pydantic, which refuses a lone surrogate.

    With `names_parts`, an image or a file is named, and its bytes are left out.
    """
    if value is None or isinstance(value, str) or type(value) in (int, bool):
        return value
    if names_parts and isinstance(value, Part) and value.is_inline:
        return f"[{describe_part(value)}]"
    if names_parts and (message := read_message(value)) and message.parts:
        value = message
    if isinstance(value, OpenCall):  # its `attempts` are the framework's own
        value = {name: each for name, each in vars(value).items() if name != "attempts"}
    if hasattr(value, "__dataclass_fields__"):
        value = {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, dict):
        return {str(key): jsonable(item, names_parts=names_parts) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [jsonable(item, names_parts=names_parts) for item in value]
    return to_jsonable_python(value, fallback=repr, bytes_mode="base64", inf_nan_mode="strings")


def dump(value: Any) -> None:
    """Print any value as indented JSON."""
    raw(json.dumps(jsonable(value), indent=2))  # all ASCII, so every control is escaped


def cell(value: Any) -> str:
    """Return any value as one line, for a table or a sentence."""
    if isinstance(value, datetime):
        return f"{value.isoformat(' ')[:19]}Z"
    if value is None or isinstance(value, str):
        return plain(value or "")
    if type(value) is int:
        return str(value)
    return plain(_ONE_LINE.encode(jsonable(value, names_parts=True)))


def table(heads: Sequence[str], rows: Iterable[Sequence[Any]], empty: str) -> None:
    """Print rows in aligned columns, or the text `empty` if there are none.

    Cells are never cut or folded, so an id can be copied and a row can be grepped.
    """
    body = [[cell(value) for value in row] for row in rows]
    if not body:
        return write(empty)
    *aligned, last = zip(heads, *body, strict=True)
    columns = [*map(_padded, aligned), last]
    head, *lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    write(head, "bold")
    raw("\n".join(lines))


def _padded(column: Sequence[str]) -> list[str]:
    """Return a column's texts, each with the spaces that make it as wide as the widest."""
    widths = [len(text) if text.isascii() else cell_len(text) for text in column]
    widest = max(widths)
    return [text + " " * (widest - width) for text, width in zip(column, widths, strict=True)]
