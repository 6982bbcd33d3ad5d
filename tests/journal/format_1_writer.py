"""Writes the stored threads in `format_1/`. It must run on release 0.1.0, commit 2043d63:

    mkdir /tmp/release && git archive 2043d63 | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release:tests .venv/bin/python tests/journal/format_1_writer.py

For each store it leaves the data, and a JSON file with each thread's head and effects.
"""

import json
import multiprocessing
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psycopg
from format_1_programs import (
    Clerk,
    Desk,
    World,
    config,
    finished_child_graph,
    flat_graph,
    once_graph,
    tool_graph,
    wrapper_graph,
)
from psycopg import sql
from services import Postgres

from handoffgraph import AIMessage, ToolCall, open_saver
from handoffgraph.core.journal.chain import FORMAT
from handoffgraph.core.journal.postgres import _INBOX
from handoffgraph.core.journal.sql import TABLES
from handoffgraph.testing import ScriptedModel, call

FOLDER = Path(__file__).with_name("format_1")
START_VALUES = {"log": ["start"], "total": 500}
THREADS = {}


class LoggedWorld(World):
    """Its effects outlive its process. `after_effect` is how a thread gets a crash or a delay."""

    def __init__(self, log):
        self.log = log
        self.after_effect = lambda: None

    def do(self, effect, key=""):
        with self.log.open("a") as log:
            print(json.dumps([effect, key]), file=log)
        self.after_effect()


def thread(write):
    THREADS[write.__name__] = write
    return write


def die():
    os._exit(0)


def pause_beside_finished_calls(name, saver, world, *later):
    calls = [call("pay", order="17"), call("note", text="asked"), call("refund", order="18")]
    chat = Clerk(model=ScriptedModel(calls, *later)).chat(name, saver, world, metadata={"n": 1})
    assert chat.send("Refund both").status == "paused"
    return chat


@thread
def paused(name, saver, world):
    pause_beside_finished_calls(name, saver, world)


@thread
def cancelled(name, saver, world):
    assert pause_beside_finished_calls(name, saver, world).cancel(actor="ops")


@thread
def cancelled_and_continued(name, saver, world):
    chat = pause_beside_finished_calls(name, saver, world, "Hello.")
    assert chat.cancel(actor="ops")
    chat.send("Hello?")


@thread
def queued(name, saver, world):
    chat = pause_beside_finished_calls(name, saver, world)
    chat.send("And 19", if_paused="queue", message_id="waiting")


def pause_one_of_two_members(name, saver, world):
    model = ScriptedModel(
        desk=[[call("ask_first", task="17"), call("ask_second", task="18 and 19")]],
        first=[call("pay", order="17"), "17 is paid."],
        second=[call("pay", order="18"), call("refund", order="19")],
    )
    chat = Desk(model=model).chat(name, saver, world)
    assert chat.send("Refund all").status == "paused"
    return chat


@thread
def delegations(name, saver, world):
    pause_one_of_two_members(name, saver, world)


@thread
def cancelled_delegations(name, saver, world):
    assert pause_one_of_two_members(name, saver, world).cancel()


@thread
def cut_off(name, saver, world):
    world.after_effect = die
    Clerk(model=ScriptedModel(call("pay", order="17"))).chat(name, saver, world).send("Refund 17")


@thread
def cut_off_idempotent(name, saver, world):
    world.after_effect = die
    model = ScriptedModel(call("pay_by_key", order="17"))
    Clerk(model=model).chat(name, saver, world).send("Refund 17")


def get_late_result(name, saver, world):
    world.after_effect = lambda: time.sleep(1.5)
    model = ScriptedModel(call("pay_slowly", order="17"), "It is being checked.", "Hello.")
    chat = Clerk(model=model).chat(name, saver, world)
    chat.send("Refund 17")
    while not any(event.kind == "tool_late" for event in saver.audit(name)):
        time.sleep(0.05)
    return chat


@thread
def late(name, saver, world):
    get_late_result(name, saver, world)


@thread
def late_and_continued(name, saver, world):
    get_late_result(name, saver, world).send("Hello?")


@thread
def second_question(name, saver, world):
    chat = Clerk(model=ScriptedModel(call("send_back", order="17"))).chat(name, saver, world)
    chat.send("Take 17 back")
    [request] = chat.pending()
    assert chat.resume({request.id: "Visa"}).status == "paused"


@thread
def fork(name, saver, world):
    graph = flat_graph(saver, world)
    graph.invoke(START_VALUES, config(name))
    history = graph.get_state_history(config(name))
    reserved = next(snapshot for snapshot in history if snapshot.next == ("confirm",))
    graph.invoke(None, graph.update_state(reserved.config, {"log": ["edited"], "total": 4000}))


@thread
def wrapper(name, saver, world):
    wrapper_graph(saver, world).invoke(START_VALUES, config(name))


@thread
def finished_child(name, saver, world):
    finished_child_graph(saver, world).invoke(START_VALUES, config(name))


@thread
def once_output(name, saver, world):
    once_graph(saver, world).invoke(START_VALUES, config(name))


def pause_tool_node(name, saver, world):
    calls = (ToolCall("a", "pay", '{"order": "17"}'), ToolCall("b", "refund", '{"order": "18"}'))
    graph = tool_graph(saver)
    graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, config(name), context=world)
    return graph


@thread
def tool_node(name, saver, world):
    pause_tool_node(name, saver, world)


@thread
def cancelled_tool_node(name, saver, world):
    assert pause_tool_node(name, saver, world).cancel(config(name))


def write_thread(database, name, log):
    with open_saver(database) as saver:
        THREADS[name](name, saver, LoggedWorld(log))


def write_threads(database, facts_file):
    """Write each thread in a process of its own, since some of them end in a crash."""
    facts = {}
    for name in THREADS:
        with tempfile.NamedTemporaryFile("r") as log:
            arguments = (database, name, Path(log.name))
            process = multiprocessing.Process(target=write_thread, args=arguments)
            process.start()
            process.join()
            assert process.exitcode == 0, name
            done = [json.loads(line) for line in log]
        with open_saver(database) as saver:
            facts[name] = {
                "head": saver.verify(name),
                "effects": [effect for effect, _ in done],
                "keys": [key for _, key in done],
            }
    facts_file.write_text(json.dumps(facts, indent=1) + "\n")
    with open_saver(database) as saver:
        return saver.export("cancelled")


def write_sqlite():
    path = FOLDER / "threads.sqlite"
    path.unlink(missing_ok=True)
    export = write_threads(str(path), FOLDER / "sqlite.json")
    (FOLDER / "export.json").write_text(export + "\n")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM")


def dump(url):
    """Yield the statements that make the release's tables and fill them."""
    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    yield TABLES.format(serial=serial, text='TEXT COLLATE "C"', blob="BYTEA").strip()
    yield _INBOX
    with psycopg.connect(url) as connection:
        for table in ("hg_format", "hg_threads", "hg_entries", "hg_metadata"):
            for row in connection.execute(f"SELECT * FROM {table} t ORDER BY t"):
                values = sql.SQL(", ").join(map(sql.Literal, row)).as_string(connection)
                yield f"INSERT INTO {table} OVERRIDING SYSTEM VALUE VALUES ({values})"
    yield "SELECT setval(pg_get_serial_sequence('hg_threads', 'n'), max(n)) FROM hg_threads"


def write_postgres():
    with Postgres() as server:
        url = server.new_database()
        write_threads(url, FOLDER / "postgres.json")
        (FOLDER / "threads.sql").write_text("".join(f"{each};\n" for each in dump(url)))


if __name__ == "__main__":
    assert FORMAT == 1, "Run this on release 0.1.0."
    FOLDER.mkdir(exist_ok=True)
    write_sqlite()
    write_postgres()
