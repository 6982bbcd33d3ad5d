"""The `handoffgraph` command."""

import logging
import sys
from collections.abc import Sequence

import typer

from . import (
    answering,
    chatting,
    closing,
    continuing,
    costs,
    definitions,
    evaluating,
    files,
    keeping,
    reading,
    sending,
    serving,
    showing,
    staffing,
    ticking,
    trying,
    waiting,
    working,
)
from .errors import explain
from .output import complain

_WORDS_OF_PYTHON = {"continue_turn": "continue", "evaluate": "eval"}

app = typer.Typer(
    help="Try a team of agents, serve it, approve what it asks, and see what it did.",
    add_completion=False,
    rich_markup_mode=None,
)
for _command in (
    trying.demo,
    chatting.chat,
    sending.send,
    serving.serve,
    definitions.draw,
    definitions.check,
    evaluating.evaluate,
    waiting.inbox,
    reading.threads,
    reading.pending,
    showing.show,
    files.files,
    costs.cost,
    reading.audit,
    reading.request,
    reading.verify,
    reading.export,
    answering.approve,
    answering.reject,
    continuing.settle,
    continuing.continue_turn,
    closing.cancel,
    continuing.signal,
    ticking.tick,
    staffing.take_over,
    staffing.say,
    staffing.hand_back,
    closing.erase,
    closing.erase_all,
    keeping.metadata,
    keeping.upgrade,
    working.worker,
):
    app.command(_WORDS_OF_PYTHON.get(_command.__name__))(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command with `arguments`, by default the process's, and exit with its status."""
    given = list(sys.argv[1:] if arguments is None else arguments)
    if not given:
        given = ["--help"]
    # A failure is reported here, in one line, so Python must not print its log record too.
    logging.getLogger("handoffgraph").addHandler(logging.NullHandler())
    try:
        status = typer.main.get_command(app).main(given, "handoffgraph", standalone_mode=False)
    except typer.Abort:
        complain("Stopped.")
        status = 1
    except Exception as error:
        complain(explain(error))
        status = getattr(error, "exit_code", 1)
    sys.exit(status or 0)
