"""The demo's shop pays an order once, whichever process asks."""

import threading
from concurrent.futures import ThreadPoolExecutor

from handoffgraph.demo import Shop


def test_a_refund_is_remembered_by_the_next_shop(database):
    assert Shop.beside_threads(str(database)).pay("17", "key")
    shop = Shop.beside_threads(str(database))
    assert shop.refunds == {"17": 9900}
    assert shop.judge("17").reason == "It has been refunded already."


def test_a_repeat_succeeds_only_with_the_same_key(database):
    shop = Shop.beside_threads(str(database))
    assert [shop.pay("17", key) for key in ("a", "b", "a")] == [True, False, True]
    assert shop.refunds == {"17": 9900}


def test_of_payments_that_race_in_a_new_database_one_is_made(database):
    together = threading.Barrier(6)

    def pay(key):
        together.wait()
        return Shop.beside_threads(str(database)).pay("17", key)

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(pay, "abcdef")) == 1
