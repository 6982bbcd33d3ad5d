"""Erasing many threads at once."""

import datetime as dt
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from format_1_stores import execute, restore
from test_stores import graph, ids, on, send

import handoffgraph as hg
from handoffgraph.core.journal.chain import Chain
from handoffgraph.core.stores import sqlite


def now():
    return dt.datetime.now(dt.UTC)


def bytes_in(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


def test_only_what_matches_both_filters_is_erased(fresh):
    saver = fresh()
    send(saver, "old", owner="ann")
    send(saver, "old and paused", "ask", owner="ann")
    send(saver, "another's", owner="bob")
    send(saver, "continued", owner="ann")
    saver.claim("claimed", "owner", "ann")
    cutoff = now()
    send(saver, "continued")

    erased = saver.erase_all({"owner": "ann"}, before=cutoff, actor="dpo")
    assert erased == ["old", "old and paused", "claimed"]
    assert ids(saver.threads(status="erased")) == sorted(erased)
    assert (saver.audit("old")[-1].actor, saver.pending()) == ("dpo", [])
    assert saver.erase_all(before=cutoff) == ["another's"]
    assert saver.erase_all({"owner": "ann"}) == ["continued"]
    assert saver.erase_all(before=now()) == []
    for thread in saver.threads():
        saver.verify(thread.thread_id)
    send(saver, "old")
    assert saver.thread("old").status == "idle"


@pytest.mark.parametrize("filters", [{}, {"where": {}}, {"before": dt.datetime.max}])
def test_a_missing_or_unclear_filter_erases_nothing(saver, filters):
    send(saver, "t")
    with pytest.raises(hg.InvalidInputError, match="before"):
        saver.erase_all(**filters)
    assert saver.thread("t").status == "idle"


def test_a_thread_that_changes_after_it_was_selected_is_kept(fresh, monkeypatch):
    saver, other = fresh(), fresh()
    for name in ("written", "old", "given away"):
        send(saver, name, owner="ann")
    select = saver.store.threads

    def select_then(change):
        def threads(*arguments):
            monkeypatch.undo()
            page = select(*arguments)
            change()
            return page

        monkeypatch.setattr(saver.store, "threads", threads)

    select_then(lambda: [send(other, "written"), send(other, "given away")])
    assert saver.erase_all(before=now()) == ["old"]
    select_then(lambda: other.update_metadata("given away", {"owner": "bob"}))
    assert saver.erase_all({"owner": "ann"}) == ["written"]
    assert send(other, "given away")["log"] == ["hi", "ok"] * 3


def test_age_does_not_stop_a_run(fresh):
    saver, inside, leave = fresh(), threading.Event(), threading.Event()

    def hold(state):
        inside.set()
        leave.wait(30)

    with ThreadPoolExecutor() as pool:
        held = pool.submit(graph(saver, hold).invoke, {"log": ["held"]}, on("t"))
        assert inside.wait(30)
        erased = saver.erase_all(before=now())
        leave.set()
        assert (erased, held.result()) == ([], {"log": ["held"]})


@pytest.mark.service
def test_a_message_that_waits_is_erased_for_its_metadata_and_never_for_age(postgres):
    from handoffgraph.temporal.inbox import Inbox

    with hg.PostgresSaver(postgres.new_database()) as saver:
        send(saver, "t")
        Inbox(saver).put("message", "t", b"{}", {})
        Inbox(saver).put("first message", "new", b"{}", {"owner": "ann"})
        assert saver.erase_all(before=now()) == []
        assert saver.erase_all({"owner": "ann"}) == ["new"]
        assert saver.store.query("SELECT thread_id FROM hg_inbox") == [("t",)]


def test_one_rebuild_leaves_no_byte_in_entries_snapshots_or_indexes(tmp_path):
    with hg.SqliteSaver(tmp_path / "a.db") as saver:
        while not any(event.kind == "snapshot" for event in saver.audit("long")):
            send(saver, "long", "hush text", tenant="hush tenant", hush_key=1)
        for number in range(30):
            send(saver, f"t{number}", "ask", tenant="hush tenant", owner=f"hush {number}")
            send(saver, f"kept{number}", "public text", tenant="public tenant")
        saver.update_metadata("t0", {"owner": "hush again"})
        assert b"hush" in bytes_in(tmp_path)
        statements = []
        saver.store._writer.set_trace_callback(statements.append)
        assert len(saver.erase_all({"tenant": "hush tenant"})) == 31
        assert statements.count("VACUUM") == 1
        assert b"hush" not in bytes_in(tmp_path)
        assert b"public text" in bytes_in(tmp_path)


def test_a_file_is_rebuilt_only_while_a_scrub_is_owed(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "SCRUB_SECONDS", 0)
    path = tmp_path / "a.db"
    with hg.SqliteSaver(path) as first, hg.SqliteSaver(path) as second:
        statements = []
        second.store._writer.set_trace_callback(statements.append)
        send(first, "t", "hush text", owner="ann")
        assert second.erase_all({"owner": "bob"}) == []
        assert "VACUUM" not in statements

        with closing(sqlite3.connect(path)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM hg_entries").fetchall()
            with pytest.raises(hg.StoreError, match="open reader"):
                first.erase_all({"owner": "ann"})
        assert b"hush" in bytes_in(tmp_path)
        for _ in range(2):
            assert second.erase_all({"owner": "ann"}) == []
        assert statements.count("VACUUM") == 1
        assert b"hush" not in bytes_in(tmp_path)


def test_a_thread_that_cannot_be_erased_does_not_shield_the_others(tmp_path):
    path = tmp_path / "a.db"
    with hg.SqliteSaver(path) as plain, hg.SqliteSaver(path, audit_key="key") as keyed:
        send(plain, "first", "hush text")
        send(keyed, "keyed")
        send(plain, "last", "hush text")
        with pytest.raises(hg.AuditError, match=r"'keyed'.*audit_key"):
            plain.erase_all(before=now())
        assert ids(plain.threads(status="erased")) == ["first", "last"]
        assert b"hush" not in bytes_in(tmp_path)


def test_metadata_that_came_after_an_erasure_is_erased_for_age_too(fresh):
    saver = fresh()
    send(saver, "t", owner="ann")
    saver.erase("t")
    saver.update_metadata("t", {"owner": "ann"})
    assert saver.thread("t").status == "idle"
    saver.verify("t")
    assert saver.erase_all(before=now()) == ["t"]
    assert (saver.thread("t").status, saver.thread("t").metadata) == ("erased", {})


def test_a_format_1_store_loses_metadata_that_has_no_entries_beside_it(database):
    restore(database)
    execute(database, "INSERT INTO hg_metadata VALUES ('claimed', 'n', '1')")
    with hg.open_saver(database) as saver:
        assert "claimed" in saver.erase_all({"n": 1})
    assert execute(database, "SELECT * FROM hg_metadata") == []


def test_metadata_that_format_1_kept_after_an_erasure_is_erased_for_age(database):
    restore(database)
    number, head, previous = execute(
        database, "SELECT n, head, hash FROM hg_threads WHERE id = 'cancelled'"
    )[0]
    mark = Chain("cancelled", None).seal(head + 1, previous, "erase", "", "", "", {})
    values = [number, *mark]
    execute(database, f"INSERT INTO hg_entries VALUES ({', '.join('?' * len(values))})", values)
    execute(
        database,
        "UPDATE hg_threads SET head = ?, hash = ?, updated = ? WHERE n = ?",
        (mark.seq, mark.hash, mark.time, number),
    )
    with hg.open_saver(database) as saver:
        saver.verify("cancelled")
        saver.upgrade()
        saver.verify("cancelled")
        assert "cancelled" in saver.erase_all(before=now())
    assert execute(database, "SELECT * FROM hg_metadata") == []
