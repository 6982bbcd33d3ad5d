"""A store gives a stretch of a thread, or its snapshots and what follows them."""

from functools import partial

from handoffgraph.core.journal.chain import Chain
from handoffgraph.core.journal.store import Append, Lease


def write(store, kinds):
    chain, lease, entries = Chain("t", None), Lease("t", "me"), []
    for seq, kind in enumerate(kinds, 1):
        previous = entries[-1].hash if entries else b""
        entries.append(chain.seal(seq, previous, kind, "", "", "", {}))
    store.transact([partial(store.acquire, lease, 5)], False)
    store.transact([partial(store.append, lease, Append(entries, False, release=True))], False)


def seqs(found):
    entries, head = found
    return [entry.seq for entry in entries], head.seq


def test_a_stretch_ends_where_it_is_told_to(fresh):
    store = fresh().store
    write(store, ["note"] * 5)
    assert seqs(store.read("t", 1, 3)) == ([2, 3], 5)
    assert seqs(store.read("t", 3, 3)) == ([], 5)
    assert seqs(store.read_snapshots("t", 2)) == ([3, 4, 5], 5)


def test_snapshots_stand_for_the_entries_before_them_until_they_are_erased(fresh):
    saver = fresh()
    write(saver.store, ["note", "snapshot", "note", "snapshot", "note", "note"])
    assert seqs(saver.store.read_snapshots("t")) == ([2, 4, 5, 6], 6)
    assert seqs(saver.store.read_snapshots("t", 2)) == ([4, 5, 6], 6)
    assert seqs(saver.store.read_snapshots("t", 5)) == ([6], 6)
    assert seqs(saver.store.read_snapshots("t", 6)) == ([], 6)
    assert seqs(saver.store.read_snapshots("other")) == ([], 0)
    saver.erase("t")
    assert seqs(saver.store.read_snapshots("t")) == ([1, 2, 3, 4, 5, 6, 7], 7)
