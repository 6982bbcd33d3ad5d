"""What is measured, under the names that the command line takes, in the order in which it runs."""

from collections.abc import Callable
from typing import NamedTuple

from . import (
    crowds,
    graphs,
    guarded,
    large_stores,
    long_chats,
    over_http,
    programs,
    served,
    starting,
    teams,
    turns,
)


class Measurement(NamedTuple):
    """Both functions take a `Bench`. One yields rows, and the other lists the stores they copy."""

    rows: Callable
    needs: Callable = lambda bench: []


MEASUREMENTS = {
    "turn": Measurement(turns.in_memory),
    "sqlite": Measurement(turns.on_sqlite),
    "postgres": Measurement(turns.on_postgres),
    "crowd": Measurement(crowds.in_memory),
    "load": Measurement(crowds.on_stores),
    # It comes before all that need stores, as it fills some of them while it is timed.
    "long": Measurement(long_chats.growing),
    "memory": Measurement(crowds.memory, crowds.memory_needs),
    "reopen": Measurement(long_chats.reopening, long_chats.reopening_needs),
    "processes": Measurement(long_chats.two_processes, long_chats.two_processes_needs),
    "active": Measurement(long_chats.active, long_chats.active_needs),
    "photos": Measurement(long_chats.photos, long_chats.photos_needs),
    "server": Measurement(served.runs, served.runs_needs),
    "console": Measurement(served.thread_page, served.thread_page_needs),
    "inbox": Measurement(served.inbox, served.inbox_needs),
    "desk": Measurement(large_stores.desk),
    "history": Measurement(graphs.history, graphs.history_needs),
    "unread": Measurement(graphs.unread, graphs.unread_needs),
    "approvals": Measurement(teams.approvals),
    "peers": Measurement(teams.peers),
    "build": Measurement(teams.for_each_request),
    "enabled": Measurement(guarded.switches),
    "guards": Measurement(guarded.guards),
    "simulate": Measurement(guarded.simulations),
    "http_send": Measurement(over_http.unheard),
    "step": Measurement(graphs.step),
    "nested": Measurement(graphs.nested),
    "send": Measurement(graphs.send),
    "programs": Measurement(programs.ported),
    "imports": Measurement(starting.imports),
    "request": Measurement(over_http.long_request),
    "http_stream": Measurement(over_http.streamed),
    "http_crowd": Measurement(over_http.crowd),
}
ONLY_BY_NAME = ("memory",)
"""These are long and time nothing, so they need no part of a run on a quiet machine."""
