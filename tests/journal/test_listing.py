"""Finding threads by metadata, status and time."""

import datetime as dt
import itertools
from functools import partial

import pytest
from format_1_stores import execute, is_postgres, restore
from test_stores import graph, ids, on, send

import handoffgraph as hg
from handoffgraph.hosting import unpaged
from handoffgraph.testing import ScriptedModel, call

ORDERS = ("id", "newest", "oldest")
STATUSES = (None, "idle", "paused", "unfinished", "erased")


@hg.tool(approval=True)
def refund() -> str:
    """Pay the customer back."""
    return "Paid."


def fail(state):
    raise ValueError("no")


def fill(saver):
    """Leave threads of every status, and return each one's, in the order of their last writes."""
    statuses = {}
    for number, name in enumerate("mAz_b%Kc!yB9"):
        metadata = {"all": 1, "half": number % 2, "third": number % 3}
        kind = ("idle", "paused", "unfinished", "operator", "idle", "erased")[number % 6]
        if kind == "unfinished":
            with pytest.raises(ValueError, match="no"):
                graph(saver, fail).invoke({"log": []}, on(name, **metadata))
        elif kind == "operator":
            agent = hg.Agent(model=ScriptedModel(call("refund")), tools=(refund,))
            agent.chat(name, saver, metadata=metadata).send("Refund me")
        else:
            send(saver, name, "ask" if kind == "paused" else "hi", **metadata)
        if kind == "erased":
            saver.erase(name)
        statuses[name] = "paused" if kind == "operator" else kind
        saver.threads()  # an index that has been read must follow later changes too
    send(saver, "m")
    statuses["m"] = statuses.pop("m")
    return statuses


def paged(saver, cursor=lambda thread: thread, **filters):
    found = []
    while page := saver.threads(**filters, after=cursor(found[-1]) if found else None, limit=2):
        found += page
    return found


def check_every_filter(saver, wheres):
    """Compare each filtered and paged listing with one that is worked out from the whole."""
    everything = saver.threads()
    middle = sorted(thread.listed for thread in everything)[len(everything) // 2]
    for where, status, since, order in itertools.product(wheres, STATUSES, (None, middle), ORDERS):
        expected = [
            thread
            for thread in everything
            if where.items() <= thread.metadata.items()
            and status in (None, thread.status)
            and (since is None or thread.listed >= since)
        ]
        if order != "id":
            expected.sort(key=lambda thread: thread.listed, reverse=order == "newest")
        assert paged(saver, where=where, status=status, since=since, order=order) == expected
        if since is None and order == "id":
            assert saver.count(where, status=status) == len(expected)


def test_every_filter_and_order_gives_the_right_pages(fresh):
    saver = fresh()
    statuses = fill(saver)
    oldest = saver.threads(order="oldest")
    assert [(thread.thread_id, thread.status) for thread in oldest] == list(statuses.items())
    for thread in oldest:
        assert (thread.listed, thread.paused) == (thread.updated, thread.status == "paused")
        saver.verify(thread.thread_id)
    check_every_filter(fresh(), [{}, {"half": 1}, {"all": 1, "third": 0}, {"all": 2}])

    assert paged(saver, lambda thread: (thread.listed, thread.thread_id), order="oldest") == oldest
    assert paged(saver, lambda thread: (thread.listed, thread.thread_id), order="oldest") == oldest
    found = [ids(saver.threads(containing=text, order="newest")) for text in "b_%!"]
    assert found == [["B", "b"], ["_"], ["%"], ["!"]]


def test_the_inbox_is_listed_by_time_and_by_who_must_answer(fresh):
    saver = fresh()
    fill(saver)
    assert ids(saver.pending(order="oldest")) == ["A", "_", "c", "y"]
    assert ids(saver.pending(order="newest", after=saver.thread("c"), limit=1)) == ["_"]
    assert ids(saver.pending(for_operator=True, order="newest")) == ["y", "_"]
    assert (saver.count(status="paused"), saver.count(for_operator=True)) == (4, 2)
    agent = hg.Agent(model=ScriptedModel("Done."), tools=(refund,))
    agent.chat("y", saver).resume(hg.Approve(), role="operator")
    assert ids(saver.pending({"all": 1}, for_operator=True)) == ["_"]


@pytest.mark.parametrize("order", ORDERS)
def test_answering_a_page_of_the_inbox_loses_and_doubles_none_of_the_rest(fresh, order):
    saver = fresh()
    agent = hg.Agent(model=ScriptedModel(*[call("refund")] * 6, *["Done."] * 6), tools=(refund,))
    for name in "abcdef":
        agent.chat(name, saver).send("Refund me")
    seen = []
    for request in unpaged(partial(saver.pending, order=order, limit=2)):
        seen.append(request.thread_id)
        chat = agent.chat(request.thread_id, saver)
        assert chat.pending() == [request]
        if request.thread_id != "f":
            chat.resume(hg.Approve(), role="operator")
    assert "".join(seen) == ("fedcba" if order == "newest" else "abcdef")


def test_a_request_from_a_chat_is_no_place_in_order_of_time():
    saver = hg.InMemorySaver()
    chat = hg.Agent(model=ScriptedModel(call("refund")), tools=(refund,)).chat("t", saver)
    chat.send("Refund me")
    [request] = chat.pending()
    assert saver.pending(after=request) == []
    with pytest.raises(hg.InvalidInputError, match="page before"):
        saver.pending(order="oldest", after=request)


def test_a_format_1_store_lists_the_same_before_and_after_its_upgrade(database):
    restore(database)
    execute(database, "INSERT INTO hg_metadata SELECT id, 'odd', '1' FROM hg_threads WHERE n%2=1")
    with hg.open_saver(database) as reader, hg.open_saver(database) as upgrader:
        before = reader.threads(), reader.threads(for_operator=True)
        assert {thread.status for thread in before[0]} == {"idle", "paused", "unfinished"}
        check_every_filter(reader, [{"odd": 1}])
        upgrader.upgrade()
        assert (reader.threads(), reader.threads(for_operator=True)) == before
        check_every_filter(reader, [{"odd": 1}])
        for thread in before[0]:
            reader.verify(thread.thread_id)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"status": "done"}, "no status 'done'.*'idle'"),
        ({"status": "idle", "for_operator": True}, "Only a paused"),
        ({"order": "time"}, "no order 'time'.*'newest'"),
        ({"since": dt.datetime.min}, "time zone"),
        ({"since": 5}, "time zone"),
        ({"order": "newest", "after": "t"}, "not its id"),
        ({"containing": "\0"}, "NUL"),
    ],
)
def test_a_mistaken_filter_is_refused(filters, message):
    with pytest.raises(hg.InvalidInputError, match=message):
        hg.InMemorySaver().threads(**filters)


def add_rows(database, first, last):
    """Add index rows for many threads: most are idle, all have one item, and few have another."""
    execute(
        database,
        f"""INSERT INTO hg_threads (id, head, updated, listed, status)
        WITH RECURSIVE s (i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM s WHERE i < {last})
        SELECT 't' || i, 1, i, i, CASE i % 10 WHEN 0 THEN 'paused' WHEN 1 THEN 'operator'
        WHEN 2 THEN 'erased' ELSE 'idle' END FROM s""",
    )
    new = f"status, listed FROM hg_threads WHERE listed >= {first}"
    execute(database, f"INSERT INTO hg_metadata SELECT id, 'most', '1', {new}")
    execute(database, f"INSERT INTO hg_metadata SELECT id, 'few', '1', {new} AND listed < 100")


def rows_in(plan):
    """Return how many rows a PostgreSQL plan went through."""
    rows = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return rows + sum(map(rows_in, plan.get("Plans", ())))


def work_of(saver, database, filters, monkeypatch):
    """Return SQLite's steps for a listing, or the rows that PostgreSQL's plans went through."""
    work = []
    query = saver.store.query

    def explained(sql, parameters):
        [([explanation],)] = query(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", parameters)
        work.append(rows_in(explanation["Plan"]))
        return query(sql, parameters)

    with monkeypatch.context() as patch:
        if is_postgres(database):
            patch.setattr(saver.store, "query", explained)
        else:
            saver.store._reader.set_progress_handler(lambda: work.append(10), 10)
        assert saver.threads(**filters, limit=5)
    return sum(work)


def test_a_page_takes_no_more_work_in_a_large_store(database, monkeypatch):
    after = (dt.datetime.fromtimestamp(50e-6, dt.UTC), "t50")
    wheres = [{}, {"most": 1}, {"few": 1}, {"most": 1, "few": 1}]
    kinds = itertools.product(wheres, (None, "idle", "paused", "erased"), ORDERS, (None, after))
    listings = [
        dict(zip(("where", "status", "order", "after"), each, strict=True)) for each in kinds
    ]
    with hg.open_saver(database) as saver:
        add_rows(database, 1, 10_000)
        if is_postgres(database):
            execute(database, "ANALYZE")
        work = {str(each): work_of(saver, database, each, monkeypatch) for each in listings}
    # To look at every thread takes a row for each, or several steps.
    assert {name: amount for name, amount in work.items() if amount > 5000} == {}


def test_a_turn_moves_its_thread_in_the_index_twice(monkeypatch):
    saver = hg.InMemorySaver()
    statuses = []
    append = saver.store.append

    def noting(lease, batch):
        statuses.append(batch.status)
        return append(lease, batch)

    monkeypatch.setattr(saver.store, "append", noting)
    lookup = hg.tool(lambda: "Found.", name="look", description="Look.")
    agent = hg.Agent(model=ScriptedModel(call("look"), call("look"), "Done."), tools=(lookup,))
    agent.chat("t", saver).send("Hi")
    assert len(statuses) > 3
    assert [status for status in statuses if status] == ["unfinished", "idle"]
