"""Arrays, frames and rows of the real libraries reach the model as data."""

import json

import psycopg
import pytest
from psycopg.rows import dict_row, tuple_row
from test_tool_results import Report, shown
from tool_kit import asking, graph_of, results

from handoffgraph.testing import call

np = pytest.importorskip("numpy")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
sa = pytest.importorskip("sqlalchemy")

SALES = pd.DataFrame({"shop": ["a", "a", "b"], "day": [1, 2, 1], "sum": [1.5, 2.0, 4.0]})
GAPS = pd.DataFrame(
    {
        "when": pd.to_datetime(["2026-01-02", None]),
        "count": pd.array([1, None], dtype="Int64"),
        "rate": np.array([0.1, 2], dtype="float32"),
    }
)


@pytest.mark.parametrize(
    ("result", "data"),
    [
        (np.int64(3), 3),
        ({np.int8(1): [np.True_, np.float32(0.1), np.float64(2)]}, {"1": [True, 0.1, 2]}),
        (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        (np.array(["2026-01-02T03:04"], dtype="M8[ns]"), ["2026-01-02T03:04:00"]),
        (np.timedelta64(10**9, "ns"), "PT1S"),
        (np.array([(1, "a")], dtype=[("id", "i4"), ("sku", "U1")]), [{"id": 1, "sku": "a"}]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (Report(body=np.arange(2)), {"Body": [0, 1]}),
        (SALES.head(1), [{"shop": "a", "day": 1, "sum": 1.5}]),
        (SALES.tail(1), [{"index": 2, "shop": "b", "day": 1, "sum": 4}]),
        (SALES.head(0), []),
        (SALES.iloc[0], {"shop": "a", "day": 1, "sum": 1.5}),
        (SALES["day"], [1, 2, 1]),
        (SALES["shop"].unique(), ["a", "b"]),
        (SALES.columns, ["shop", "day", "sum"]),
        (SALES.groupby("shop")["sum"].sum(), {"a": 3.5, "b": 4}),
        (SALES.groupby(["shop", "day"]).size().head(1), [{"shop": "a", "day": 1, "value": 1}]),
        (
            SALES.groupby("shop").agg({"sum": ["min", "max"]}).head(1),
            [{"shop": "a", "sum,min": 1.5, "sum,max": 2}],
        ),
        (pd.Series([1], index=pd.period_range("2026-01", periods=1, freq="M")), {"2026-01": 1}),
        (
            GAPS,
            [
                {"when": "2026-01-02T00:00:00", "count": 1, "rate": 0.1},
                {"when": None, "count": None, "rate": 2},
            ],
        ),
        (pl.DataFrame({"id": [1, None]}), [{"id": 1}, {"id": None}]),
        ({"ids": pl.Series([1, 2])}, {"ids": [1, 2]}),
    ],
)
def test_arrays_and_frames(result, data):
    assert json.loads(shown(result)) == data


@pytest.mark.parametrize(
    ("sql", "read", "data"),
    [
        ("select 1 as id", lambda result: result, [{"id": 1}]),
        ("select 1 as id", lambda result: result.all(), [{"id": 1}]),
        ("select 1 as id", lambda result: result.mappings(), [{"id": 1}]),
        ("select 1 as id", lambda result: result.scalars(), [1]),
        ("select 1 as id, 2 as id", lambda result: result.one(), {"id": 1, "id_2": 2}),
        ("create table orders (id)", lambda result: result, []),
    ],
)
def test_sqlalchemy_results(sql, read, data, run):
    def get():
        return read(sa.create_engine("sqlite://").connect().execute(sa.text(sql)))

    [text] = results(run(graph_of(get), asking(call("get"))))
    assert json.loads(text) == data


@pytest.mark.service
@pytest.mark.parametrize(
    ("sql", "rows", "data"),
    [
        ("select 9.10 as sum", dict_row, [{"sum": "9.10"}]),
        ("select 9.10 as sum", tuple_row, [["9.10"]]),
        ("create table orders (id int)", tuple_row, []),
    ],
)
def test_psycopg_cursors(postgres, sql, rows, data):
    with psycopg.connect(postgres.new_database(), row_factory=rows) as db:
        assert json.loads(shown(db.execute(sql))) == data
