"""Copies of the stores that `format_1_writer.py` wrote."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

FOLDER = Path(__file__).with_name("format_1")


def is_postgres(database):
    return database.startswith("postgresql://")


def execute(database, statement, parameters=()):
    """Run SQL past the saver, and return its rows."""
    connect = psycopg.connect if is_postgres(database) else sqlite3.connect
    with closing(connect(database)) as connection:
        if parameters and is_postgres(database):
            statement = statement.replace("?", "%s")
        cursor = connection.execute(statement, *([parameters] if parameters else []))
        rows = cursor.fetchall() if cursor.description else []
        connection.commit()
    return rows


def restore(database):
    """Fill an empty database, and return each thread's head and effects."""
    if is_postgres(database):
        execute(database, (FOLDER / "threads.sql").read_text())
    else:
        shutil.copy(FOLDER / "threads.sqlite", database)
    # The leases of the writers that crashed have run out, whatever this machine's clock says.
    execute(database, "UPDATE hg_threads SET expires = 0")
    facts = "postgres.json" if is_postgres(database) else "sqlite.json"
    return json.loads((FOLDER / facts).read_text())
