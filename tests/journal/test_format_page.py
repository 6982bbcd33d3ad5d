"""The page on the journal's format names what a whole desk writes."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import airline

from handoffgraph import SqliteSaver
from handoffgraph.testing import read_cases, simulate

PAGE = Path(__file__).parents[2] / "docs/reference/journal-format.md"
CASES = Path(airline.__file__).with_name("cases.jsonl")
USERS_DATA = ("answer", "own_words")
"""The kinds whose `data` is a value of the user's."""


def names_in(kind, content):
    data = content.get("data")
    has_fields = isinstance(data, dict) and "$" not in data and kind not in USERS_DATA
    return {kind, *content, *(data if has_fields else ())}


def test_each_kind_and_field_of_the_airline_desk_is_on_the_page(tmp_path):
    path = tmp_path / "trials.db"
    with SqliteSaver(path) as saver:
        simulate(
            lambda: airline.desk,
            read_cases(CASES),
            user=airline.customer,
            context=airline.Backend,
            faults=True,
            checkpointer=saver,
        )
    with closing(sqlite3.connect(path)) as database:
        entries = database.execute("SELECT kind, content FROM hg_entries").fetchall()

    written = {name for kind, content in entries for name in names_in(kind, json.loads(content))}
    assert {"tool_start", "then_used", "turned_away", "staff"} <= written
    assert written - set(re.findall(r"`(\w+)`", PAGE.read_text("utf-8"))) == set()
