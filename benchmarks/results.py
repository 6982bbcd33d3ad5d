"""Keeps each measurement in a file, with the machine that made it and the answer of every job."""

import json
import os
import platform
import sqlite3
from dataclasses import asdict
from functools import cache
from importlib.metadata import version

from targets import Check, Row

PACKAGES = (
    "handoffgraph",
    "agent-framework-core",
    "agent-framework-openai",
    "agno",
    "langgraph",
    "langchain",
    "langchain-openai",
    "langgraph-checkpoint-sqlite",
    "langgraph-checkpoint-postgres",
    "openai-agents",
    "pydantic-ai-slim",
    "openai",
    "aiohttp",
    "psycopg",
)


@cache
def machine():
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"Measured on {platform.system()} {platform.machine()} with {os.cpu_count()} cores, "
        f"Python {platform.python_version()} and SQLite {sqlite3.sqlite_version}.\n"
        f"Versions: {packages}."
    )


class Results:
    """The files in one folder. Those of another machine, or of other versions, count as missing."""

    def __init__(self, folder):
        self.folder = folder
        self.origin = {"host": platform.node(), "machine": machine()}
        folder.mkdir(parents=True, exist_ok=True)

    def save(self, name, rows, log, seconds):
        rows = [asdict(row) for row in rows]
        saved = {"origin": self.origin, "seconds": seconds, "rows": rows, "jobs": log}
        partly_written = self._file(name).with_suffix(".part")
        partly_written.write_text(json.dumps(saved))
        partly_written.replace(self._file(name))

    def forget(self, name):
        self._file(name).unlink(missing_ok=True)

    def load(self, name):
        """Returns the rows of a measurement, or None if it is missing."""
        if not self._file(name).exists():
            return None
        saved = json.loads(self._file(name).read_text())
        if saved["origin"] != self.origin:
            return None
        return [
            Row(**row | {"checks": [Check(**check) for check in row["checks"]]})
            for row in saved["rows"]
        ]

    def missing(self, names):
        return [name for name in names if self.load(name) is None]

    def _file(self, name):
        return self.folder / f"{name}.json"
