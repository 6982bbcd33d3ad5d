"""Chats with a past, each system on its own store in files."""

from contextlib import ExitStack
from functools import partial

from clock import mean
from stores import recipe
from targets import Row, at_most, faster, growth
from trials import FEW_ROUNDS, middle

from .common import (
    CHEAPER_SYNC,
    MAIN_PEERS,
    PEERS,
    SYSTEMS,
    Case,
    long_chat,
    long_turns,
    longest_turns,
    on_copy,
    small_and_large,
)

IN_A_ROW = 25
"""Turns that a reopening is averaged over, so that it meets every distance from a snapshot."""
PHOTO_BYTES = 4_000_000


def growing(bench):
    turns = long_turns(bench)
    most = longest_turns(bench)

    def grow(system, turns):
        return bench.stores.fill(long_chat(system, turns), partial(bench.ask, system))

    runs = {system: [] for system in SYSTEMS}
    for other in SYSTEMS[1:]:
        runs["ours"].append(grow("ours", turns))
        runs[other].append(grow(other, turns))
    longest = grow("ours", most)

    cells = {
        system: {
            "small": middle([run["tens"][1] for run in own]),
            "large": middle([run["tens"][-1] for run in own]),
        }
        for system, own in runs.items()
    }
    yield growth(f"Turn 20 → turn {turns} of one chat", cells, 1.5)
    cell = {"small": cells["ours"]["small"], "large": longest["tens"][-1]}
    yield Row("growth", f"Turn 20 → turn {most:,} of one chat", {"ours": cell})

    sizes = {system: {"bytes": own[-1]["bytes"] / turns} for system, own in runs.items()}
    size = sizes["ours"]["bytes"]
    yield Row("turns", f"Bytes a turn, over {turns} turns", sizes, [at_most(size, " B", 6000)])
    later = longest["bytes"] / most
    checks = [at_most(later, " B", 6000), at_most(later / size, f"x that over {turns}", 1.05)]
    yield Row("turns", f"Bytes a turn, over {most:,} turns", {"ours": {"bytes": later}}, checks)


def _reopened(bench):
    """Returns the system and the turns of each chat that is reopened."""
    chats = {system: (system, long_turns(bench)) for system in SYSTEMS}
    return chats | {"longest": ("ours", longest_turns(bench))}


def reopening_needs(bench):
    return [long_chat(*chat) for chat in _reopened(bench).values()]


def reopening(bench):
    title = f"Open a {long_turns(bench)}-turn chat and take a turn"
    warm = _reopen_warm(bench)
    samples = _reopen_cold(bench)
    cold = {name: mean(runs) for name, runs in samples.items()}
    for where, cells in {"running": warm, "new": cold}.items():
        longest = {"ours": {"small": cells["ours"], "large": cells.pop("longest")}}
        yield Row("turns", f"{title}, in a {where} process", cells, [faster(cells, PEERS, 2)])
        sizes = f"{long_turns(bench)} → {longest_turns(bench):,} turns"
        yield growth(f"Open a chat and take a turn, in a {where} process: {sizes}", longest, 5)

    imports = {system: mean([run["imports"] for run in samples[system]]) for system in SYSTEMS}
    whole = {
        system: {clock: cell[clock] + imports[system][clock] for clock in cell}
        for system, cell in cold.items()
    }
    yield Row("turns", f"{title}, with imports", whole, [faster(whole, PEERS, 1)])


def _reopen_warm(bench):
    trials = {}
    for name, (system, turns) in _reopened(bench).items():
        arguments = {"sync": system in CHEAPER_SYNC, "turns": turns}
        case = Case(long_chat(system, turns), arguments | {"count": bench.size(IN_A_ROW, 2)})
        trials[name] = partial(on_copy, bench, "long_chats.reopen_warm", case)
    return bench.medians(trials, 3)


def _reopen_cold(bench):
    """Returns the samples of new processes, each of which takes the next turn of one copy."""
    samples = {name: [] for name in _reopened(bench)}

    def reopen(name, system, turns, path):
        for _ in range(bench.size(IN_A_ROW // FEW_ROUNDS, 1) if system == "ours" else 1):
            arguments = {"sync": system in CHEAPER_SYNC, "turns": turns + len(samples[name])}
            samples[name].append(
                bench.cold(system, "long_chats.reopen_cold", path=path, **arguments)
            )

    with ExitStack() as copies:
        trials = {}
        for name, chat in _reopened(bench).items():
            path = copies.enter_context(bench.stores.copy(long_chat(*chat)))
            trials[name] = partial(reopen, name, *chat, path)
        bench.alternate(trials, FEW_ROUNDS)
    return samples


def two_processes_needs(bench):
    peers = [long_chat(peer, long_turns(bench)) for peer in MAIN_PEERS]
    return [*peers, long_chat("ours", long_turns(bench)), long_chat("ours", longest_turns(bench))]


def two_processes(bench):
    sizes = {long_turns(bench): ("ours", *MAIN_PEERS), longest_turns(bench): ("ours",)}
    for turns, systems in sizes.items():
        cells = {system: _one_and_two(bench, system, turns) for system in systems}
        title = f"A turn of a {turns:,}-turn chat: one process → two that take turns"
        yield growth(title, cells, 1.5)


class _Turns:
    """One chat, whose turns go to each of some processes in order."""

    def __init__(self, bench, system, path, turns, replicas):
        self.asks = [partial(bench.ask, system, replica=each, path=path) for each in replicas]
        self.turns = turns
        for ask in self.asks:
            ask("long_chats.hold", sync=system in CHEAPER_SYNC)
        self.take(2)  # opens the chat in each process

    def take(self, count):
        samples = []
        for earlier in range(self.turns, self.turns + count):
            ask = self.asks[earlier % len(self.asks)]
            samples.append(ask("long_chats.one_turn", earlier=earlier))
        self.turns += count
        return mean(samples)


def _one_and_two(bench, system, turns):
    store = long_chat(system, turns)
    with bench.stores.copy(store) as alone, bench.stores.copy(store) as shared:
        chats = {
            "small": _Turns(bench, system, alone, turns, [0]),
            "large": _Turns(bench, system, shared, turns, [0, 1]),
        }
        trials = {name: partial(chat.take, bench.size(10, 2)) for name, chat in chats.items()}
        cell = bench.medians(trials, _rounds(system))
        for replica in (0, 1):
            bench.ask(system, "long_chats.release", replica=replica)
    return cell


def _rounds(system):
    """No target depends on a peer's figure in these rows."""
    return FEW_ROUNDS if system == "ours" else 1


def _one_and_many(bench, store, turns, count):
    """Returns a cell for the first chat of a store by itself, and for `count` in rotation."""
    passes = bench.size(10 if store.system == "ours" else 3, 2)
    arguments = {"sync": store.system in CHEAPER_SYNC, "turns": turns, "passes": passes}
    one, many = (Case(store, arguments | {"count": chats}) for chats in (1, count))
    return small_and_large(bench, "long_chats.in_rotation", one, many, _rounds(store.system))


def _active_chats(bench):
    return bench.size(20, 3)


def active_needs(bench):
    sizes = {"turns": long_turns(bench), "count": _active_chats(bench)}
    return [recipe("ours", "long_chats.grow", sync=False, **sizes)]


def active(bench):
    [store] = active_needs(bench)
    cell = _one_and_many(bench, store, long_turns(bench), _active_chats(bench))
    title = f"A turn of a {long_turns(bench)}-turn chat: 1 → {_active_chats(bench)} active chats"
    yield growth(title, {"ours": cell}, 2)


def _photo_chats(bench):
    return bench.size(12, 2)


def photos_needs(bench):
    sizes = {"count": _photo_chats(bench), "size": PHOTO_BYTES}
    return [recipe(name, "long_chats.begin_with_photos", **sizes) for name in ("ours", *MAIN_PEERS)]


def photos(bench):
    count = _photo_chats(bench)
    cells = {store.system: _one_and_many(bench, store, 1, count) for store in photos_needs(bench)}
    yield growth(f"A turn of a chat with a 4 MB photo: 1 → {count} active chats", cells, 2)
