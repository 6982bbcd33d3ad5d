"""The chats that the first release stored have the notes that their entries bear out."""

import pytest
from format_1_programs import Clerk
from format_1_stores import restore

from handoffgraph import SqliteSaver
from handoffgraph.testing import ScriptedModel

CANCELLED = ["done", "question", "closed", "cancelled"]


@pytest.fixture
def open_stored(tmp_path):
    database = str(tmp_path / "threads.db")
    restore(database)
    with SqliteSaver(database) as saver:
        yield lambda name: Clerk(model=ScriptedModel()).chat(name, saver)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("paused", ["done"]),
        ("cancelled", CANCELLED),
        ("cancelled_and_continued", CANCELLED),
        ("cut_off", ["checking"]),
        ("late_and_continued", ["done"]),
        ("second_question", ["done", "question", "answered"]),
    ],
)
def test_a_stored_chat_has_notes(open_stored, name, expected):
    view = open_stored(name).view()
    assert [note.status or note.kind for note in view.notes] == expected
    place = 1 if name == "late_and_continued" else 0  # the late result came after the reply
    assert {note.after for note in view.notes} == {view.messages[place].id}
    assert "Visa" not in repr(view)  # who gave that answer was not recorded


def test_settling_a_stored_call_changes_its_receipt(open_stored):
    chat = open_stored("cut_off")
    chat.settle(chat.open_calls()[0].id, took_effect=True)
    assert [note.status for note in chat.view().notes] == ["done"]
