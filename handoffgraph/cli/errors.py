"""Any error as one line."""

import os
import sysconfig
import traceback

from .. import HandoffgraphError

_LIBRARIES = ("<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


def explain(error: BaseException) -> str:
    """Return an error as one line, after the place in the user's code that led to it."""
    if hasattr(error, "format_message"):  # Typer's, about the command line
        return f"{error.format_message()} See --help."
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    if not isinstance(error, HandoffgraphError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return _place(error) + " ".join(line.strip() for line in text.splitlines())


def _place(error: BaseException) -> str:
    """Return the innermost line of the user's own code that led to `error`, if there is one."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] != "handoffgraph"
    ]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 1))
    for file, line in reversed(places):
        if not file.startswith(_LIBRARIES):
            return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}: "
    return ""
