"""PostgresSaver behind a pool in transaction mode, whose sessions it shares with other clients."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from format_1_stores import execute
from services import PgBouncer
from test_stores import send

import handoffgraph as hg
from handoffgraph.hosting import Database

pytestmark = pytest.mark.service

SESSION = """SELECT (SELECT array_agg(name || '=' || setting ORDER BY name) FROM pg_settings),
(SELECT count(*) FROM pg_prepared_statements), ARRAY(SELECT pg_listening_channels()),
(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
pg_backend_pid()"""


def test_savers_share_a_pool_s_sessions(postgres, pgbouncer):
    url = pgbouncer.before(postgres.new_database())

    def converse(number):
        with hg.PostgresSaver(url) as saver:
            for _ in range(8):
                send(saver, "shared")
                send(saver, f"own {number}")
            saver.erase(f"own {number}")
            saver.verify(f"own {number}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(converse, range(3)))
    with hg.PostgresSaver(url) as saver:
        assert send(saver, "shared")["log"] == ["hi", "ok"] * 25
        saver.verify("shared")


def test_another_client_finds_the_session_as_it_was(postgres):
    with PgBouncer(postgres, default_pool_size=1) as pool:
        url = pool.before(postgres.new_database())
        with psycopg.connect(url, autocommit=True, application_name="other") as other:
            before = other.execute(SESSION).fetchone()
            with hg.PostgresSaver(url) as saver:
                for _ in range(8):
                    send(saver, "t")
                saver.erase("t")
                assert other.execute(SESSION).fetchone() == before


def test_statements_are_prepared_where_the_server_itself_answers(postgres):
    prepared = "SELECT count(*) FROM pg_prepared_statements"
    with hg.PostgresSaver(postgres.new_database(), connections=1) as saver:
        send(saver, "t")
        for _ in range(3):
            with pytest.raises(hg.StoreError, match="division by zero"):
                saver.store.query("SELECT 6 / ?::int", (0,))
        assert saver.store.query("SELECT 6 / ?::int", (2,)) == [(3,)]
        for number in range(150):
            assert saver.store.query(f"SELECT {number}") == [(number,)]
        assert saver.store.query(prepared) == [(100,)]
        assert send(saver, "t") == {"log": ["hi", "ok"] * 2}


@pytest.mark.parametrize("pooled", [False, True])
def test_a_statement_follows_a_change_to_its_table(postgres, pgbouncer, pooled):
    url = postgres.new_database()
    with hg.PostgresSaver(pgbouncer.before(url) if pooled else url, connections=1) as saver:
        database = Database(saver)
        database.write("CREATE TABLE notes AS SELECT 1 AS first")
        assert database.read("SELECT * FROM notes") == [(1,)]
        execute(url, "ALTER TABLE notes ADD COLUMN second int DEFAULT 2")
        for _ in range(2):
            assert database.read("SELECT * FROM notes") == [(1, 2)]


@pytest.mark.parametrize("pooled", [False, True])
def test_every_write_has_its_own_settings_whatever_the_defaults(postgres, pgbouncer, pooled):
    url = postgres.new_database()
    hg.PostgresSaver(url).close()
    name = url.rpartition("/")[2]
    execute(
        url,
        f"""ALTER DATABASE {name} SET synchronous_commit = off;
        ALTER DATABASE {name} SET default_transaction_isolation = 'serializable';
        CREATE TABLE seen (settings TEXT[]);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (ARRAY[
                current_setting('synchronous_commit'), current_setting('transaction_isolation'),
                current_setting('lock_timeout'),
                current_setting('idle_in_transaction_session_timeout')]);
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER INSERT OR UPDATE ON hg_threads EXECUTE FUNCTION note()""",
    )
    with hg.PostgresSaver(pgbouncer.before(url) if pooled else url) as saver:
        send(saver, "t")
        saver.erase("t")
    seen = execute(url, "SELECT DISTINCT settings FROM seen")
    assert seen == [(["on", "read committed", "1s", "3s"],)]


def test_a_process_that_freezes_behind_the_pool_loses_its_locks(postgres, pgbouncer):
    url = pgbouncer.before(postgres.new_database())
    with hg.PostgresSaver(url) as saver:
        send(saver, "t")
        frozen = saver.store.connect()
        frozen.execute("BEGIN; UPDATE hg_threads SET expires = 0")
        assert send(saver, "t") == {"log": ["hi", "ok", "hi", "ok"]}
        frozen.close()
