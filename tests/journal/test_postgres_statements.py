"""What a turn costs on the wire to PostgreSQL, and that its merged statements lose nothing."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psycopg
import pytest
from format_1_stores import execute
from hypothesis import given, settings
from hypothesis import strategies as st
from postgres_proxy import Proxy

import handoffgraph as hg
from handoffgraph.core.journal import leases
from handoffgraph.core.journal.chain import Entry, Head
from handoffgraph.core.journal.group_commit import Committer
from handoffgraph.core.journal.store import Append, Lease
from handoffgraph.testing import FunctionModel, call

pytestmark = pytest.mark.service
NAMES = ["a", "NULL", '{é,"\\}']


def standard(request):
    """The desk delegates, the worker looks twice and answers, and the desk answers."""
    last = request.messages[-1]
    if request.agent == "desk":
        return "Done." if last.role == "tool" else call("ask_worker", task="Look.")
    results = sum(message.role == "tool" for message in request.messages)
    return "Found." if results == 2 else call("look", page=results)


class Worker(hg.Agent):
    """Finds things."""

    @hg.tool
    async def look(self, page: int) -> str:
        """Read a page."""
        return f"page {page}"


class Desk(hg.Supervisor):
    model = FunctionModel(standard)
    agents = (Worker,)


@pytest.fixture
def counted(postgres, monkeypatch):
    """A saver behind a proxy. Looking for a cancel is left out, as it goes by the clock."""
    monkeypatch.setattr(leases.Leases, "_watch", lambda self: None)
    with Proxy(postgres) as proxy, hg.PostgresSaver(proxy.new_database(), connections=1) as saver:
        yield proxy, saver


@pytest.mark.parametrize("metadata", [None, {"owner": "ann"}])
def test_a_standard_turn_takes_at_most_12_round_trips(counted, run, metadata):
    proxy, saver = counted
    chat = Desk().chat("t", saver, metadata=metadata)
    for _ in range(3):
        proxy.round_trips = 0
        reply = asyncio.run(chat.asend("Hi")) if run.is_async else chat.send("Hi")
        assert reply.text == "Done."
        assert 0 < proxy.round_trips <= 12
    assert [event.kind for event in saver.audit("t")].count("tool_end") == 6
    saver.verify("t")


def entries(first, count):
    return [
        Entry(seq, 1000 + seq, "kind", "", "é", "", b"salt", b"\0%d" % seq, b"hash %d" % seq)
        for seq in range(first, first + count)
    ]


def take_all(store, names):
    held = [Lease(name, "owner") for name in names]
    store.transact([partial(store.acquire, lease, 600) for lease in held], False)
    return held


def two_commits_each(store, held):
    first = Append(entries(1, 2), False, "unfinished", metadata={"k": '"v"'})
    second = Append(entries(3, 1), False, "idle", release=True)
    return [partial(store.append, lease, batch) for lease in held for batch in (first, second)]


def test_a_group_s_leases_take_one_round_trip_and_so_do_its_commits(counted):
    proxy, saver = counted
    proxy.round_trips = 0
    held = take_all(saver.store, map(str, range(50)))
    assert saver.store.transact(two_commits_each(saver.store, held), True) == [True] * 100
    assert proxy.round_trips == 2
    assert len(saver.threads({"k": "v"})) == 50


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_group_whose_connection_is_cut_is_stored_once(counted, took_effect):
    proxy, saver = counted
    store = saver.store
    held = take_all(store, NAMES)
    held[0] = held[0]._replace(owner="one that was taken over")
    proxy.cut_at, proxy.took_effect = 1, took_effect
    assert store.transact(two_commits_each(store, held), True) == [False] * 2 + [True] * 4
    assert proxy.cut_at < 0
    assert [store.read(name, 0)[0] for name in NAMES] == [[], entries(1, 3), entries(1, 3)]


@pytest.mark.parametrize("kind", ["leases", "commits"])
def test_a_group_that_waits_for_a_thread_holds_none_that_sorts_after_it(postgres, kind):
    url = postgres.new_database()
    with (
        hg.PostgresSaver(url) as saver,
        ThreadPoolExecutor() as pool,
        closing(psycopg.connect(url)) as other,
    ):
        store = saver.store
        held = [take_all(store, [name])[0] for name in "cba"]
        acquires = [partial(store.acquire, lease, 600) for lease in held]
        operations = acquires if kind == "leases" else two_commits_each(store, held)
        other.execute("SELECT FROM hg_threads WHERE id = 'a' FOR UPDATE")
        group = pool.submit(store.transact, operations, True)
        while not other.execute("SELECT FROM pg_locks WHERE NOT granted").fetchall():
            assert not group.done()
        other.execute("SELECT FROM hg_threads FOR UPDATE NOWAIT")
        other.rollback()
        results = group.result()
        assert results == ([Head()] * 3 if kind == "leases" else [True] * 6)


FIRST_TRY = """UPDATE hg_threads SET head = 1, owner = NULL WHERE id = 'a';
INSERT INTO hg_entries SELECT n, 1, 1001, 'kind', '', '', '', '', '', 'hash 1'
FROM hg_threads WHERE id = 'a'"""


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize(
    ("meanwhile", "is_stored"),
    [
        pytest.param("UPDATE hg_threads SET owner = 'other' WHERE id = 'a'", False, id="takeover"),
        pytest.param("UPDATE hg_threads SET expires = expires + 1", True, id="renewal"),
        pytest.param(FIRST_TRY, True, id="its own first try"),
    ],
)
def test_a_commit_goes_by_what_happened_while_it_waited(postgres, names, meanwhile, is_stored):
    url = postgres.new_database()
    with (
        hg.PostgresSaver(url) as saver,
        ThreadPoolExecutor() as pool,
        closing(psycopg.connect(url)) as other,
    ):
        store = saver.store
        batch = Append(entries(1, 1), False, "idle", release=True)
        operations = [partial(store.append, lease, batch) for lease in take_all(store, names)]
        other.execute(meanwhile)
        group = pool.submit(store.transact, operations, True)
        while not other.execute("SELECT FROM pg_locks WHERE NOT granted").fetchall():
            assert not group.done()
        other.commit()
        expected = [is_stored, True][: len(names)]
        assert group.result() == expected
        assert [len(store.read(name, 0)[0]) for name in names] == expected


OPERATIONS = st.tuples(
    st.sampled_from(NAMES),
    st.sampled_from(["acquire", "acquire", "append", "append", "append", "request_cancel"]),
    st.sampled_from(["first", "first", "first", "!second"]),
    st.integers(0, 2),
    st.sampled_from([None, "idle", "paused"]),
    st.booleans(),
    st.none() | st.dictionaries(st.sampled_from("xy"), st.sampled_from("12")),
)
_examples = itertools.count()


@pytest.fixture(scope="module")
def stores(postgres, tmp_path_factory):
    path = tmp_path_factory.mktemp("sqlite") / "threads.db"
    with hg.SqliteSaver(path) as sqlite, hg.PostgresSaver(postgres.new_database()) as merged:
        yield sqlite.store, merged.store


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(OPERATIONS, min_size=6, max_size=20))
def test_a_batch_does_what_its_operations_do_one_by_one(stores, drawn):
    sqlite, merged = stores
    prefix = f"{next(_examples)} "
    batch, expected = [], []
    for name, kind, owner, count, status, release, metadata in drawn:
        lease = Lease(prefix + name, owner)
        if kind == "acquire":
            # After a cancel, whether "first" gets the thread would go by the clock.
            cancelled = ("request_cancel", (lease.thread_id,)) in batch
            arguments = (lease._replace(owner="!second") if cancelled else lease, 600)
        elif kind == "append":
            new = entries(sqlite.head(lease.thread_id).seq + 1, count)
            items = metadata if new and status else None
            arguments = (lease, Append(new, False, status, release, items))
        else:
            arguments = (lease.thread_id,)
        [result] = sqlite.transact([partial(getattr(sqlite, kind), *arguments)], False)
        batch.append((kind, arguments))
        expected.append(result)
        if result is False:  # a writer that is refused commits no more
            break

    operations = [partial(getattr(merged, kind), *arguments) for kind, arguments in batch]
    results = merged.transact(operations, False)
    assert results[-1] == expected[-1]
    if expected[-1] is not False:
        assert results == expected
    for thread_id in (prefix + name for name in NAMES):
        assert merged.read(thread_id, 0) == sqlite.read(thread_id, 0)
        for sql in (
            "SELECT owner, cancel, status, updated FROM hg_threads WHERE id = ?",
            "SELECT key, value, status FROM hg_metadata WHERE id = ? ORDER BY key",
        ):
            assert merged.query(sql, (thread_id,)) == sqlite.query(sql, (thread_id,))


def refuse(url, table, event, condition):
    """Have the server refuse some rows, as a constraint, a policy or an encoding can."""
    execute(
        url,
        f"""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE 'not this one'; END $$;
        CREATE TRIGGER refuse BEFORE {event} ON {table} FOR EACH ROW WHEN ({condition})
        EXECUTE FUNCTION refuse()""",
    )


def as_one_group(saver, operations):
    """Commit the operations together, and return what each one's caller gets."""
    committer = Committer(saver.store)
    commits = [committer.submit(each.args[0].thread_id, each) for each in operations]

    async def finish():
        return await asyncio.gather(*map(committer.finish, commits), return_exceptions=True)

    return [type(each) if isinstance(each, Exception) else each for each in asyncio.run(finish())]


def test_a_run_that_the_server_refuses_fails_no_other(postgres):
    url = postgres.new_database()
    with hg.PostgresSaver(url) as saver:
        refuse(
            url, "hg_threads", "INSERT OR UPDATE", "NEW.id = '7' OR NEW.id = '9' AND NEW.head > 0"
        )

        async def main():
            turns = [Desk().chat(str(number), saver).asend("Hi") for number in range(24)]
            return await asyncio.gather(*turns, return_exceptions=True)

        failed = {
            n: each for n, each in enumerate(asyncio.run(main())) if type(each) is not hg.Reply
        }
    assert failed.keys() == {7, 9}
    assert all(type(each) is hg.StoreError for each in failed.values())
    assert all("not this one" in str(each) for each in failed.values())


def test_each_operation_of_a_group_is_told_its_own_outcome(postgres):
    url = postgres.new_database()
    with hg.PostgresSaver(url) as saver:
        store = saver.store
        refuse(url, "hg_threads", "UPDATE", "NEW.id IN ('b', 'd') AND NEW.head = 1")
        a, b, c, d = take_all(store, "abcd")
        first, release = Append(entries(1, 1), False), Append([], False, release=True)
        outcomes = as_one_group(
            saver,
            [
                partial(store.append, a, first),
                partial(store.erase, b, [], first),
                partial(store.append, b, release),  # it must not seem to follow a success
                partial(store.erase, c, [], first),
                partial(store.append, d, first),
            ],
        )
        assert outcomes == [True, hg.StoreError, hg.StoreError, True, hg.StoreError]
        assert [store.head(name).seq for name in "abcd"] == [1, 0, 1, 0]


def test_a_group_waits_for_a_lost_server_once_and_keeps_what_was_stored(postgres, monkeypatch):
    with hg.PostgresSaver(postgres.new_database()) as saver:
        store = saver.store
        a, b, c = take_all(store, "abc")
        tries = []

        def lost(*arguments):
            tries.append(arguments)
            raise psycopg.errors.LockNotAvailable("no answer in time")

        monkeypatch.setattr(store._connections, "_run_alone", lost)
        monkeypatch.setattr(store._connections, "_reconnect_timeout", 0)
        first = Append(entries(1, 1), False)
        appends = [partial(store.append, lease, first) for lease in (b, c)]
        later = partial(store.acquire, a, 600)
        outcomes = as_one_group(saver, [partial(store.erase, a, [], first), *appends, later])
        assert outcomes == [True, hg.StoreError, hg.StoreError, hg.StoreError]
        assert len(tries) == 1
