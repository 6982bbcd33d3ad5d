"""Settling a call from the command line."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from handoffgraph import Agent, SqliteSaver, tool
from handoffgraph.demo import Shop
from handoffgraph.testing import FunctionModel, call


@tool
def pay(cents: int) -> str:
    raise TimeoutError


agent = Agent(tools=[pay], model=FunctionModel(lambda request: call("pay", cents=9)))


@pytest.mark.parametrize(
    ("flag", "fate"), [("--took-effect", "took effect"), ("--no-effect", "had no effect")]
)
def test_a_settled_call_is_no_longer_said_to_be_in_doubt(cli, flag, fate):
    with SqliteSaver("desk.db") as saver:
        agent.chat("t", saver).send("Pay")
    [item] = cli("inbox", "--kind", "open_call", "--json")["items"]
    assert cli("show", "t", "--json")["open_calls"] == [item["call"]]
    listings = (["inbox"], ["pending"], ["show", "t"])
    for command in listings:
        assert "may have taken effect" in cli(*command)

    settle = ("settle", "t", item["call"]["id"], flag)
    assert f"it {fate}." in cli(*settle, "--actor", "maya", "--note", "Reference 4711.")
    for command in listings:
        out = cli(*command)
        assert f"{fate}, as maya found" in out
        assert "may have" not in out
    assert "as maya found" in cli(*settle, fails=True)
    assert "Reference 4711." in cli("audit", "t", "--content")


SLOW_SHOP = """
from handoffgraph.demo import Shop

shop = Shop.beside_threads("desk.db")
shop.orders["23"].bank_seconds = 3600
"""


def test_a_payment_that_a_kill_cut_off_is_found_settled_and_never_repeated(cli, tmp_path):
    (tmp_path / "app.py").write_text(SLOW_SHOP)
    desk = ("handoffgraph.demo:desk", "--context", "app:shop")
    cli("chat", *desk, "--thread", "t", typed="Refund order 23\n")
    [request] = cli("pending", "--json")
    approve = [sys.executable, "-m", "handoffgraph", "approve", *desk, "t", request["id"]]
    with subprocess.Popen(approve, cwd=tmp_path) as child:
        try:
            while not Shop.beside_threads("desk.db").refunds:
                assert child.poll() is None
                time.sleep(0.05)
        finally:
            child.kill()
    with closing(sqlite3.connect("desk.db", isolation_level=None)) as database:
        database.execute("UPDATE hg_threads SET expires = 0")  # its lease need not be waited out

    items = {item["kind"]: item for item in cli("inbox", "--json")["items"]}
    assert sorted(items) == ["open_call", "unfinished"]
    settled = cli("settle", "t", items["open_call"]["key"], "--took-effect")
    assert "`handoffgraph continue`" in settled
    assert "your refund has been paid" in cli("continue", *desk, "t")
    assert "Nothing needs a person" in cli("inbox")
    assert "refunded already" in cli("chat", *desk, typed="Refund order 23\n")
