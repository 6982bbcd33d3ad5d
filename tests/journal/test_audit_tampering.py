"""Any one edit fails `verify` at its entry, and an erasure leaves no byte behind."""

import gc
import itertools
import json
import random
import re
import sqlite3
import sys
from contextlib import closing

import pytest
from test_stores import send

import handoffgraph as hg

COLUMNS = ["seq", "time", "kind", "path", "name", "actor", "salt", "content", "hash"]


def changed(value):
    if isinstance(value, bytes):
        return value[:-1] + bytes([value[-1] ^ 1])
    return value + (1000 if isinstance(value, int) else "0")


def edits(rows):
    """Every single edit of `rows`, with the entry that it must be found at."""
    for n, row in enumerate(rows):
        before, after = rows[:n], rows[n + 1 :]
        for column, value in row.items():
            yield n + 1, [*before, row | {column: changed(value)}, *after]
        yield n + 1, before + after
        yield n + 1, renumbered(before + after)
        yield n + 2, renumbered([*before, row, row, *after])
        yield n + 1, renumbered([*before, row | {"name": "forged"}, row, *after])
    for a, b in itertools.combinations(range(len(rows)), 2):
        swapped = list(rows)
        swapped[a], swapped[b] = rows[b], rows[a]
        yield a + 1, renumbered(swapped)
    yield 1, [rows[0] | {"seq": 0}, *rows]


def renumbered(rows):
    return [row | {"seq": seq} for seq, row in enumerate(rows, 1)]


def connect(database):
    if "://" not in database:
        return sqlite3.connect(database), "?"
    import psycopg

    return psycopg.connect(database), "%s"


def found_at(verify, *arguments):
    with pytest.raises(hg.AuditError) as caught:
        verify(*arguments)
    return caught.value.seq


@pytest.mark.parametrize("key", [None, "key"])
def test_every_single_edit_of_a_store_is_found_at_its_entry(database, key):
    with hg.open_saver(database, audit_key=key) as saver:
        send(saver, "t")
        send(saver, "t", "ask")
        sql, mark = connect(database)
        with closing(sql):
            stored = sql.execute("SELECT * FROM hg_entries ORDER BY seq").fetchall()
            rows = [dict(zip(COLUMNS, row[1:], strict=True)) for row in stored]

            def store(rows):
                sql.execute("DELETE FROM hg_entries")
                sql.cursor().executemany(
                    f"INSERT INTO hg_entries VALUES ({stored[0][0]}{f', {mark}' * 9})",
                    [list(row.values()) for row in rows],
                )
                sql.commit()

            for seq, edited in edits(rows):
                store(edited)
                assert found_at(saver.verify, "t") == seq
            store(rows)
            saver.verify("t")


@pytest.mark.parametrize(
    "change",
    [
        "content = NULL",
        "content = 'text'",
        "time = time + 0.5",
        "time = 'noon'",
        "time = 9223372036854775807",
        "path = x'00'",
        "name = CAST(x'ff' AS TEXT)",
        "salt = CAST(salt || substr(content, 1, 1) AS BLOB), content = substr(content, 2)",
    ],
)
def test_a_corrupt_entry_is_named_and_can_be_listed_and_erased(tmp_path, change):
    path = tmp_path / "threads.db"
    with hg.SqliteSaver(path) as saver:
        send(saver, "t")
        send(saver, "other")
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.execute(f"UPDATE hg_entries SET {change} WHERE thread = 1 AND seq = 2")
    with hg.SqliteSaver(path) as saver:
        assert found_at(saver.verify, "t") == found_at(send, saver, "t") == 2
        assert len(saver.audit("t", content=True)) == saver.thread("t").entries
        assert send(saver, "other") == {"log": ["hi", "ok", "hi", "ok"]}
        saver.erase("t")
        assert saver.audit("t")[-1].kind == "erase"


def test_every_single_edit_of_an_export_is_found_at_its_entry():
    saver = hg.InMemorySaver()
    send(saver, "t")
    export = json.loads(saver.export("t"))
    rows = export["entries"]
    retyped = [(1, [rows[0] | {"time": rows[0]["time"] + 0.5}, *rows[1:]])]
    for seq, edited in [*edits(rows), *retyped]:
        assert found_at(hg.verify_export, json.dumps(export | {"entries": edited})) == seq


def markers(folder):
    data = b"".join(path.read_bytes() for path in folder.iterdir())
    return {int(n) for n in re.findall(rb"MARK(\d+)X", data)}


def test_an_erased_marker_is_in_no_byte_of_the_files(tmp_path):
    """Many threads share pages, so that SQLite moves rows about before they are erased."""
    chance, left = random.Random(1), set(range(150))
    with hg.SqliteSaver(tmp_path / "threads.db") as saver:
        for n in chance.choices(range(150), k=500) + list(left):
            text = f"MARK{n}X" * chance.choice([1, 5, 30])
            send(saver, f"t{n}", text, **{f"k{chance.randrange(4)}": text[:200]})
        for n in chance.sample(range(150), 150):
            saver.erase(f"t{n}")
            left.remove(n)
            assert markers(tmp_path) == left


def test_no_cache_outside_the_saver_keeps_what_was_read(tmp_path):
    with hg.SqliteSaver(tmp_path / "threads.db") as saver:
        send(saver, "t", "card 4242")
    with hg.SqliteSaver(tmp_path / "threads.db") as saver:
        text = send(saver, "t")["log"][0]
        saver.erase("t")
    gc.collect()
    unshared = "".join(["card ", "4242"])
    assert (text, sys.getrefcount(text)) == (unshared, sys.getrefcount(unshared))


def test_an_open_reader_makes_erase_raise(tmp_path, monkeypatch):
    monkeypatch.setattr("handoffgraph.core.stores.sqlite.SCRUB_SECONDS", 0)
    with hg.SqliteSaver(tmp_path / "threads.db") as saver:
        send(saver, "t", "MARK1X" * 9000)
        with closing(sqlite3.connect(tmp_path / "threads.db")) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM hg_entries").fetchall()
            with pytest.raises(hg.StoreError, match="open reader"):
                saver.erase("t")
        saver.erase("t")
        assert markers(tmp_path) == set()
        saver.verify("t")
