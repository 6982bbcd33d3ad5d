"""PostgresSaver through cut connections and restarts."""

import itertools
import select
import threading
import traceback
from contextlib import closing

import pytest
from postgres_proxy import Proxy
from services import Postgres
from test_stores import graph, on, send

import handoffgraph as hg

pytestmark = pytest.mark.service


@pytest.fixture
def proxied(postgres):
    with Proxy(postgres) as proxy:
        yield proxy, proxy.new_database()


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_connection_cut_at_any_commit_repeats_and_loses_nothing(proxied, run, took_effect):
    proxy, url = proxied
    proxy.took_effect, effects, kinds = took_effect, [], set()

    def pay(state):
        hg.once("pay", effects.append, state["log"][0])
        return {"log": ["paid"]}

    for n in itertools.count(1):
        name = str(n)
        with hg.PostgresSaver(url, busy_timeout=1) as saver:
            proxy.cut_at = n
            assert run(graph(saver, pay), {"log": [name]}, on(name)) == {"log": [name, "paid"]}
            saver.erase(name)
            assert effects.count(name) == 1
            saver.verify(name)
            kinds.add(tuple(event.kind for event in saver.audit(name)))
        if proxy.cut_at > 0:
            break
    assert n > 5 and len(kinds) == 1


@pytest.fixture(scope="module")
def server():
    """A server to crash. The shared one would have to recover every other test's database."""
    with Postgres(fsync=False) as own:
        yield own


def test_a_run_goes_on_through_a_restart(server):
    def restart(state):
        server.stop()
        starting.start()
        return {"log": ["after"]}

    starting = threading.Thread(target=server.start)
    with hg.PostgresSaver(server.new_database()) as saver:
        state = graph(saver, restart).invoke({"log": ["before"]}, on("t"))
        starting.join()
        assert state == {"log": ["before", "after"]}
        saver.verify("t")


def test_a_server_that_stays_down_is_an_error_until_it_is_back(server, caplog):
    url = server.new_database().replace("test@", "test:hunter2@")
    with hg.PostgresSaver(url, reconnect_timeout=1.5) as saver:
        send(saver, "t", "kept")
        server.stop()
        try:
            with pytest.raises(hg.StoreError, match="Check the server") as caught:
                saver.verify("t")
        finally:
            server.start()
        assert send(saver, "t")["log"][::2] == ["kept", "hi"]
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://test:hunter2@127.0.0.1:{port}/missing",
        "postgresql://test:hunter2@127.0.0.1:{port}/postgres?nonsense=1",
        "postgresql://test:hunter2%zz@127.0.0.1:{port}/postgres",
        "postgresql://test:a@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/hunter2@127.0.0.1/postgres",
        "postgresql+psycopg://test:hunter2@127.0.0.1:{port}/postgres",
    ],
)
def test_no_error_shows_the_password(postgres, url):
    with pytest.raises(hg.HandoffgraphError) as caught:
        hg.open_saver(url.format(port=postgres.port))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_read_only_database_is_read_and_refuses_writes(postgres):
    url = postgres.new_database()
    with hg.PostgresSaver(url) as saver:
        send(saver, "t")
    with hg.PostgresSaver(url + "?options=-cdefault_transaction_read_only%3Don") as saver:
        with pytest.raises(hg.StoreError, match="read-only"):
            send(saver, "t")
        saver.verify("t")


@pytest.mark.parametrize("synced", [False, True])
def test_a_process_that_freezes_where_the_server_s_timer_is_off_loses_its_locks(postgres, synced):
    url = postgres.new_database()
    with hg.PostgresSaver(url) as saver, closing(saver.store.connect()) as frozen:
        send(saver, "t")
        frozen.execute("SET idle_in_transaction_session_timeout = '3s'; BEGIN")
        frozen.pgconn.enter_pipeline_mode()
        frozen.pgconn.send_query_params(b"UPDATE hg_threads SET expires = 0", None)
        if synced:
            frozen.pgconn.pipeline_sync()
        frozen.pgconn.send_flush_request()
        frozen.pgconn.flush()
        assert select.select([frozen], [], [], 10)[0]
        assert send(saver, "t") == {"log": ["hi", "ok", "hi", "ok"]}
