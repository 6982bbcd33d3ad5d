"""Rows of a table that is attached to threads are found and erased with their thread."""

import re
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from format_1_stores import execute, restore
from test_stores import send

import handoffgraph as hg
from handoffgraph.hosting import Database, decode_value, encode_metadata, encode_value
from handoffgraph.temporal.inbox import Inbox, cancel_jobs
from handoffgraph.testing import ScriptedModel

service = pytest.mark.service

ERASE_WITHOUT_TEMPORAL = """
import sys
import handoffgraph as hg

with hg.PostgresSaver(sys.argv[1], create=False) as saver:
    assert saver.exists("t")
    assert saver.thread("t").metadata == {"owner": "ann"}
    saver.erase("t")
assert not any("temporal" in name for name in sys.modules)
"""


@pytest.fixture(params=["new", "format 1", "upgraded"])
def url(request, postgres):
    """A store as this version creates it, as release 0.1.0 left it, and after a write to that."""
    url = postgres.new_database()
    if request.param != "new":
        restore(url)
    with hg.PostgresSaver(url) as saver:
        if request.param == "upgraded":
            send(saver, "another")
    return url


def put_job(url, thread_id, **metadata):
    with hg.PostgresSaver(url) as saver:
        Inbox(saver).put(uuid.uuid4().hex, thread_id, b"{}", metadata)


def threads_in(url, table):
    return [name for (name,) in execute(url, f"SELECT thread_id FROM {table} ORDER BY 1")]


def has_table(url, table):
    return bool(execute(url, f"SELECT 1 FROM pg_tables WHERE tablename = '{table}'"))


def role_without_create(url):
    """Return the URL of a new role that may read and write the tables that exist now."""
    role = f"app_{uuid.uuid4().hex}"
    execute(
        url,
        f"REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE {role} LOGIN; "
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}",
    )
    return url.replace("test@", f"{role}@")


@service
def test_a_process_that_never_imported_temporal_finds_and_erases_a_waiting_message(url):
    put_job(url, "t", owner="ann")
    put_job(url, "other")
    subprocess.run([sys.executable, "-c", ERASE_WITHOUT_TEMPORAL, url], check=True)
    assert threads_in(url, "hg_inbox") == ["other"]


@service
def test_a_message_that_release_0_1_0_left_waiting_is_erased(postgres):
    url = postgres.new_database()
    restore(url)
    execute(
        url,
        "INSERT INTO hg_inbox (id, thread_id, content, metadata, accepted) "
        """VALUES ('1', 't', 'secret', '{"owner": "ann"}', now())""",
    )
    subprocess.run([sys.executable, "-c", ERASE_WITHOUT_TEMPORAL, url], check=True)
    assert threads_in(url, "hg_inbox") == []


@service
@pytest.mark.parametrize(
    ("table", "change"),
    [("hg_inbox", "DELETE"), ("hg_entries", "UPDATE")],
    ids=["inbox", "journal"],
)
def test_an_erasure_that_cannot_commit_leaves_both_the_journal_and_the_inbox(url, table, change):
    put_job(url, "t")
    execute(
        url,
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$; "
        f"CREATE CONSTRAINT TRIGGER refuse AFTER {change} ON {table} "
        "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()",
    )
    with hg.PostgresSaver(url) as saver:
        send(saver, "t")
        before = saver.audit("t", content=True)
        with pytest.raises(hg.StoreError):
            saver.erase("t")
        assert saver.audit("t", content=True) == before
    assert threads_in(url, "hg_inbox") == ["t"]


@service
def test_savers_that_were_open_before_a_table_was_attached_see_it(url):
    with hg.PostgresSaver(url) as reader, hg.PostgresSaver(url) as eraser:
        send(eraser, "begun")
        assert reader.thread("t") is None
        put_job(url, "begun")
        with hg.PostgresSaver(url) as saver:
            database = Database(saver)
            database.attach("drafts", "text TEXT")
            for name in ("begun", "t"):
                database.write(
                    "INSERT INTO drafts (thread_id, text, metadata) VALUES (?, 'Hello', ?)",
                    (name, encode_metadata({"owner": "ann", "unfit": object()})),
                )
        assert reader.thread("t").metadata == {"owner": "ann"}
        eraser.erase("begun")
    assert threads_in(url, "drafts") == ["t"]
    assert threads_in(url, "hg_inbox") == []


@service
def test_waiting_messages_give_metadata_in_the_order_in_which_they_were_accepted(url):
    with hg.PostgresSaver(url) as saver:
        inbox = Inbox(saver)
        saver.claim("t", "owner", "ann")
        inbox.put("second", "t", b"{}", {"topic": "refund"})
        inbox.put("first", "t", b"{}", {"topic": "order", "language": "en"})
        inbox.accept("first")
        inbox.accept("second")
        assert saver.thread("t").metadata == {"owner": "ann", "topic": "order", "language": "en"}
        assert inbox.cancel("t")
        assert saver.thread("t") is None


@service
def test_savers_may_attach_a_table_at_once(url):
    ready = threading.Barrier(6)

    def attach_and_write(saver):
        database = Database(saver)
        ready.wait()
        database.attach("drafts", "text TEXT", indexed=["text"])
        database.write("INSERT INTO drafts (thread_id) VALUES ('t')")

    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        savers = [stack.enter_context(hg.PostgresSaver(url)) for _ in range(6)]
        list(pool.map(attach_and_write, savers))
    assert threads_in(url, "drafts") == ["t"] * 6


@service
def test_a_role_without_create_uses_an_inbox_that_exists(url):
    put_job(url, "other")
    limited = role_without_create(url)
    put_job(limited, "t")
    with hg.PostgresSaver(limited) as saver:
        saver.erase("t")
    assert threads_in(url, "hg_inbox") == ["other"]


@service
def test_a_role_without_create_is_told_who_must_create_the_inbox_and_then_erases_in_it(postgres):
    url = postgres.new_database()
    hg.PostgresSaver(url).close()
    with hg.PostgresSaver(role_without_create(url)) as saver:
        with pytest.raises(hg.StoreError, match=r"hg_inbox.*once as the role that owns"):
            Inbox(saver)
        put_job(url, "t")
        saver.erase("t")
    assert threads_in(url, "hg_inbox") == []


def role_granted_as_the_manual_says(url):
    manual = (Path(__file__).parents[2] / "docs/how-to/deployment.md").read_text("utf-8")
    grant = re.search(r"GRANT .*? TO", manual, re.DOTALL)[0]
    if not has_table(url, "hg_attached"):
        grant = grant.replace("hg_attached, ", "")
    role = f"App {uuid.uuid4().hex}"
    execute(url, f'CREATE ROLE "{role}" LOGIN; {grant} "{role}"')
    return url.replace("test@", f"{role.replace(' ', '%20')}@")


@service
def test_the_manuals_grants_are_enough_also_after_the_owner_attaches_a_table(url):
    put_job(url, "other")
    limited = role_granted_as_the_manual_says(url)
    with hg.PostgresSaver(url) as owner:
        Database(owner).attach("drafts", "text TEXT")
        Database(owner).write("INSERT INTO drafts (thread_id) VALUES ('t')")
    put_job(limited, "t")
    with hg.PostgresSaver(limited) as saver:
        assert saver.thread("nobody") is None
        send(saver, "t")
        saver.erase("t")
    assert (threads_in(url, "hg_inbox"), threads_in(url, "drafts")) == (["other"], [])


@service
def test_a_thread_is_erased_in_a_database_that_publishes_all_its_tables(url):
    execute(url, "CREATE PUBLICATION everything FOR ALL TABLES")
    put_job(url, "t")
    with hg.PostgresSaver(url) as saver:
        Database(saver).attach("drafts", "text TEXT")
        Database(saver).write("INSERT INTO drafts (thread_id) VALUES ('t')")
        send(saver, "t")
        saver.erase("t")
    assert (threads_in(url, "hg_inbox"), threads_in(url, "drafts")) == ([], [])


@service
def test_an_inbox_that_was_there_when_the_saver_opened_needs_no_connection(url):
    put_job(url, "t")
    saver = hg.PostgresSaver(url)
    saver.close()
    inbox = Inbox(saver)
    with pytest.raises(hg.StoreError):
        inbox.waiting("t")


@service
def test_cancelling_jobs_creates_no_inbox(postgres):
    url = postgres.new_database()
    with hg.PostgresSaver(url) as saver:
        assert not cancel_jobs(saver, "t")
        assert not has_table(url, "hg_inbox")
        put_job(url, "t")
        assert cancel_jobs(saver, "t")


@service
def test_a_table_that_would_not_be_erased_is_never_taken_for_an_attached_one(url):
    execute(url, "CREATE TABLE orders (thread_id TEXT)")
    with hg.PostgresSaver(url) as saver:
        for name in ("orders", "hg_entries"):
            with pytest.raises(hg.InvalidInputError, match="is not attached"):
                Database(saver).attach(name, "text TEXT")
        with pytest.raises(hg.InvalidInputError, match="cannot name"):
            Database(saver).attach("My drafts", "text TEXT")


def test_only_postgresql_takes_attached_tables(saver):
    with pytest.raises(hg.InvalidInputError, match="PostgresSaver"):
        Database(saver)


def test_a_value_is_encoded_as_the_journal_would():
    chat = hg.Agent(model=ScriptedModel()).chat("t", hg.InMemorySaver())
    value = {"message": hg.HumanMessage("Hello. " * 20, id="1"), "pair": (1, b"2")}
    assert decode_value(encode_value(value, chat), chat) == value
    with pytest.raises(hg.UnstorableValueError, match="Cannot store the draft"):
        encode_value(object(), chat, what="the draft")
