"""`Saver.audit`, a page at a time."""

import sqlite3
from contextlib import closing

import pytest

from handoffgraph import Agent, InvalidInputError, SqliteSaver
from handoffgraph.testing import FunctionModel

LONG = "A text that is long enough to be stored once, and then referred to by its number."


def talk(saver, turns, text=LONG):
    chat = Agent(model=FunctionModel(lambda request: text)).chat("t", saver)
    for _ in range(turns):
        chat.send(text)


@pytest.mark.parametrize("content", [False, True])
def test_pages_add_up_to_the_whole_in_both_directions(saver, content):
    talk(saver, 3, f"Erased. {LONG}")
    saver.erase("t")
    talk(saver, 40)
    whole = saver.audit("t", content=content)

    forwards = []
    while page := saver.audit("t", content=content, after=len(forwards), limit=17):
        forwards += page
    backwards = saver.audit("t", content=content, before=10**30, limit=17)
    while page := saver.audit("t", content=content, before=backwards[0].seq, limit=17):
        backwards = page + backwards
    assert forwards == backwards == whole
    assert saver.audit("t", content=content, after=30, before=40) == whole[30:39]
    assert saver.audit("t", content=content, after=30, before=40, limit=2) == whole[30:32]
    assert saver.audit("t", after=10**30, limit=10**30) == saver.audit("none", before=5) == []


@pytest.mark.parametrize("damage", ["actor = 'other'", "time = 'x'"])
def test_a_page_of_a_damaged_thread_is_listed_with_its_content(tmp_path, damage):
    with SqliteSaver(tmp_path / "a.db") as saver:
        talk(saver, 40)
        last = saver.thread("t").entries
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        db.execute(f"UPDATE hg_entries SET {damage} WHERE seq = ?", [last - 1])
    with SqliteSaver(tmp_path / "a.db") as saver:
        page = saver.audit("t", content=True, after=last - 5)
        assert page == saver.audit("t", content=True)[-5:]
        assert page[-1].content["text"] == LONG


@pytest.mark.parametrize("page", [{"after": -1}, {"before": 0}, {"limit": 0}, {"after": "3"}])
def test_a_number_that_names_no_page_is_refused(saver, page):
    with pytest.raises(InvalidInputError, match=next(iter(page))):
        saver.audit("t", **page)
