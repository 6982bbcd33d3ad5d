"""A chain that cannot be checked for want of its key is told apart from one that is broken."""

import sqlite3
from contextlib import closing

import pytest

from handoffgraph import Agent, AuditError, AuditKeyError, SqliteSaver
from handoffgraph.testing import ScriptedModel


def write(path, key):
    with SqliteSaver(path, audit_key=key) as saver:
        Agent(model=ScriptedModel("Hello.")).chat("t", saver).send("Hi")


@pytest.mark.parametrize(("written", "given"), [("key", None), (None, "key"), ("key", "other")])
def test_another_key_is_named_as_the_cause(tmp_path, written, given):
    write(tmp_path / "a.db", written)
    with SqliteSaver(tmp_path / "a.db", audit_key=given) as saver, pytest.raises(AuditKeyError):
        saver.verify("t")


def test_a_changed_first_entry_is_not_put_down_to_the_key(tmp_path):
    write(tmp_path / "a.db", "key")
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        db.execute("UPDATE hg_entries SET actor = 'other' WHERE seq = 1")
    saver = SqliteSaver(tmp_path / "a.db", audit_key="key")
    with saver, pytest.raises(AuditError) as caught:
        saver.verify("t")
    assert not isinstance(caught.value, AuditKeyError)
