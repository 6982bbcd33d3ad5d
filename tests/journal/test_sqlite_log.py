"""A SQLite store's write-ahead log is on, stays short, and is copied with writers kept out."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from format_1_stores import execute
from test_stores import send

import handoffgraph as hg
from handoffgraph.core.stores import sqlite_log


def back_up(tmp_path, how):
    with hg.SqliteSaver(tmp_path / "a.db") as saver:
        send(saver, "t")
    copy = str(tmp_path / "b.db")
    with closing(sqlite3.connect(tmp_path / "a.db")) as original:
        if how == "vacuum":
            original.execute("VACUUM INTO ?", [copy])
        else:
            with closing(sqlite3.connect(copy)) as target:
                original.backup(target)
    return copy


@pytest.mark.parametrize("how", ["vacuum", "backup"])
def test_a_restored_backup_has_a_log_again(tmp_path, how):
    copy = back_up(tmp_path, how)
    hg.SqliteSaver(copy).close()
    assert execute(copy, "PRAGMA journal_mode") == [("wal",)]


def test_a_backup_that_is_only_inspected_is_left_as_it_is_until_a_write(tmp_path):
    copy = back_up(tmp_path, "vacuum")
    before = Path(copy).read_bytes()
    with hg.SqliteSaver(copy, create=False) as saver:
        saver.verify("t")
        assert Path(copy).read_bytes() == before
        send(saver, "t")
    assert execute(copy, "PRAGMA journal_mode") == [("wal",)]


def test_the_log_stays_short_and_nobody_can_write_during_a_checkpoint(tmp_path):
    path = tmp_path / "a.db"
    could_write = []

    def try_to_write(statement):
        if "wal_checkpoint" not in statement:
            return
        with closing(sqlite3.connect(path, timeout=0)) as other:
            try:
                other.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                could_write.append(False)
            else:
                could_write.append(True)

    with hg.SqliteSaver(path) as first, hg.SqliteSaver(path) as second:
        for saver in (first, second):
            assert saver.store.write("PRAGMA wal_autocheckpoint") == [(0,)]
            saver.store._writer.set_trace_callback(try_to_write)
        for number in range(100):
            send((first, second)[number % 2], f"t{number}", "x" * 100_000)
            assert Path(f"{path}-wal").stat().st_size < 2 * sqlite_log.LOG_BYTES
        first.verify("t0")
    assert len(could_write) >= 2
    assert not any(could_write)
    assert execute(str(path), "PRAGMA integrity_check") == [("ok",)]
