"""An upgrade from format 1 survives a kill, a race, and processes of the older version."""

import signal
import sqlite3
import subprocess
import sys

import psycopg
import pytest
from format_1_stores import execute, is_postgres, restore
from test_format_upgrade import ENTRIES, format_of
from test_listing import rows_in
from test_stores import send

import handoffgraph as hg
from handoffgraph.core.stores import postgres as postgres_store
from handoffgraph.core.stores import sql

UPGRADER = """
import os, signal, sys
import handoffgraph as hg
from handoffgraph.core.format_1 import tables

database, last_words = sys.argv[1:]
upgrade = tables.upgrade


def upgrade_and_die(store, *rest):
    write = store.write

    def write_and_die(sql, parameters=()):
        rows = write(sql, parameters)
        if last_words in sql:
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    if "://" not in database:  # SQLite must spill its changes to the disk, as in a large store
        write("PRAGMA cache_size = 1")
    store.write = write_and_die
    return upgrade(store, *rest)


if last_words:
    tables.upgrade = upgrade_and_die
with hg.open_saver(database) as saver:
    print("open", flush=True)
    sys.stdin.read()
    assert saver.claim(str(os.getpid()), "owner", "ann")
"""


def upgrader(database, last_words=""):
    command = [sys.executable, "-c", UPGRADER, database, last_words]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def check_whole(database, facts):
    with hg.open_saver(database) as saver:
        assert {name: saver.verify(name) for name in facts} == {
            name: thread["head"] for name, thread in facts.items()
        }
        assert saver.pending()


@pytest.mark.parametrize("last_words", ["RENAME COLUMN paused", "SET version = 2"])
def test_a_kill_in_the_middle_loses_nothing(database, last_words):
    facts = restore(database)
    entries = execute(database, ENTRIES)
    threads = execute(database, "SELECT * FROM hg_threads ORDER BY n")
    process = upgrader(database, last_words)
    process.communicate("")
    assert process.returncode == -signal.SIGKILL

    assert format_of(database) == 1
    assert execute(database, "SELECT * FROM hg_threads ORDER BY n") == threads
    check_whole(database, facts)
    with hg.open_saver(database) as saver:
        saver.upgrade()
    assert (format_of(database), execute(database, ENTRIES)) == (2, entries)
    check_whole(database, facts)


def test_processes_may_race_to_upgrade(database):
    facts = restore(database)
    with upgrader(database) as a, upgrader(database) as b, upgrader(database) as c:
        for process in (a, b, c):
            assert process.stdout.readline() == "open\n"
        for process in (a, b, c):
            process.stdin.close()
    assert [process.returncode for process in (a, b, c)] == [0, 0, 0]
    assert format_of(database) == 2
    check_whole(database, facts)


def test_a_run_of_the_older_version_is_not_cut_off(database, monkeypatch):
    restore(database)
    monkeypatch.setattr(sql, "UPGRADE_SECONDS", 0.2)
    execute(database, "UPDATE hg_threads SET owner = 'old', expires = 1e12 WHERE id = 'fork'")
    with hg.open_saver(database) as saver:
        with pytest.raises(hg.StoreError, match=r"older handoffgraph.*Stop its processes"):
            send(saver, "new")
        assert format_of(database) == 1
        execute(database, "UPDATE hg_threads SET owner = NULL")
        send(saver, "new")


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT head, hash, keyed FROM hg_threads",
        "UPDATE hg_threads SET keyed = 0",
        "INSERT INTO hg_metadata SELECT 'new', 'owner', '1'",
    ],
    ids=["take or read", "append", "claim"],
)
def test_the_older_version_cannot_use_a_store_that_it_had_open(database, statement):
    restore(database)
    with hg.open_saver(database) as saver:
        saver.upgrade()
    with pytest.raises(psycopg.Error if is_postgres(database) else sqlite3.OperationalError):
        execute(database, statement)


@pytest.mark.parametrize("thread_id", ["paused", "new"])
def test_the_older_version_is_told_why_it_cannot_take_a_thread(database, thread_id):
    restore(database)
    with hg.open_saver(database) as saver:
        saver.upgrade()
    first_statement_of_any_run = (
        "INSERT INTO hg_threads AS t (id, owner, expires) VALUES (?, 'old', 1e12) "
        "ON CONFLICT (id) DO UPDATE SET owner = excluded.owner"
    )
    with pytest.raises((psycopg.Error, sqlite3.Error), match=r"format 2\. Upgrade handoffgraph"):
        execute(database, first_statement_of_any_run, (thread_id,))


def test_a_damaged_thread_does_not_stop_the_upgrade(database):
    facts = restore(database)
    execute(database, "UPDATE hg_entries SET content = salt WHERE thread = 1")
    with hg.open_saver(database) as saver:
        saver.upgrade()
        assert saver.thread("paused").status == "paused"
        with pytest.raises(hg.AuditError, match="Entry 1 "):
            saver.verify("paused")
        assert saver.verify("fork") == facts["fork"]["head"]


@pytest.mark.service
def test_a_limited_role_is_told_who_can_upgrade_and_keeps_its_grants(postgres):
    url = postgres.new_database()
    restore(url)
    execute(
        url,
        "CREATE ROLE upgraded_app LOGIN; CREATE PUBLICATION everything FOR ALL TABLES; "
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO upgraded_app",
    )
    with hg.open_saver(url.replace("test@", "upgraded_app@")) as app:
        with pytest.raises(hg.StoreError, match=r"saver.upgrade\(\) once as the role that owns"):
            send(app, "new")
        with hg.open_saver(url) as owner:
            owner.upgrade()
        send(app, "new", owner="ann")
        app.update_metadata("new", {"owner": "bob"})
        assert app.erase_all({"owner": "bob"}) == ["new"]


@pytest.mark.service
def test_the_work_is_linear_also_where_the_ids_outgrow_the_working_memory(postgres, monkeypatch):
    url = postgres.new_database()
    restore(url)
    execute(
        url,
        "INSERT INTO hg_threads (id) SELECT md5(i::text) FROM generate_series(1, 4000) i; "
        "INSERT INTO hg_metadata SELECT id, 'owner', '1' FROM hg_threads; ANALYZE",
    )
    work = []
    write = postgres_store._Transaction.write

    def explained(self, statement, parameters=()):
        if not statement.startswith(("INSERT", "UPDATE")):
            return write(self, statement, parameters)
        write(self, "SET LOCAL work_mem = '64kB'")
        [([explanation],)] = write(self, f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", parameters)
        work.append(rows_in(explanation["Plan"]))
        return []

    monkeypatch.setattr(postgres_store._Transaction, "write", explained)
    with hg.open_saver(url) as saver:
        saver.upgrade()
    assert 4000 < sum(work) < 100 * 4000
