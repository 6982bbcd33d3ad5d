"""Kill workers with SIGKILL at random moments, recover their chats, and check what happened.

    PYTHONPATH=examples:tests python tests/processes/kill_drill.py 200 [sqlite | postgres]

Half of the kills hit a cashier, whose payment server also drops, delays and 504s its answers.
It prints its counts as JSON, and fails if any chat does. For PostgreSQL it starts a private server.
"""

import argparse
import faulthandler
import itertools
import json
import multiprocessing
import random
import signal
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from drill_payments import CashierChat, payment_server
from drill_teams import Ledger, answer_unless_open, desk, office
from services import Postgres

from handoffgraph import open_saver

HANG_SECONDS = 60
FORK = multiprocessing.get_context("fork")
TEAMS = ("desk", "cashier", "office", "cashier")
"""The order in which teams are killed."""


class TeamChat:
    """A chat of the desk or the office, whose tools note their effects in the ledger."""

    def __init__(self, script, saver, ledger):
        self.script, self.ledger = script, ledger
        self.chat = script.agent.chat(ledger.path.name, saver, script.context(ledger))

    def answer(self, request):
        return answer_unless_open(request, self.chat.open_calls())

    def check_after_kill(self):
        """A call that the kill caught at its effect is listed before anything is resumed."""
        inside = set(self.ledger.read("tool")) - set(self.ledger.read("tool-over"))
        assert inside <= set(items_of(self.chat.open_calls())), inside

    def check_at_end(self, audit):
        effects = self.ledger.read("effect")
        counts = check_effects(self.script, effects, audit, self.chat.open_calls())
        counts["repeats_rejected"] = sum(
            e.kind == "tool_end" and e.content["status"] == "rejected" for e in audit
        )
        assert counts["repeats_rejected"] == counts["unknown_outcomes"], counts
        return counts


def open_chat(teams, saver, path):
    """`path` is the chat's ledger, and names its team and its thread."""
    return teams[path.name.split("-")[0]](saver, Ledger(path))


def converse(case):
    """Sending every message again is all that recovery takes."""
    for number, (message, expected) in enumerate(case.script.turns.items()):
        with case.ledger.during("turn", number):
            reply = case.chat.send(message, message_id=str(number))
            while reply.status == "paused":
                answers = {request.id: case.answer(request) for request in case.chat.pending()}
                reply = case.chat.resume(answers, actor="ops", role="operator")
        assert (reply.status, reply.text) == ("done", expected), reply


def work(teams, database, prefix, started):
    with open_saver(database) as saver:
        started.send(None)
        for number in itertools.count():
            converse(open_chat(teams, saver, Path(f"{prefix}-{number}")))


def kill_one(teams, database, prefix, delay):
    heard, started = FORK.Pipe(duplex=False)
    worker = FORK.Process(target=work, args=(teams, database, prefix, started))
    worker.start()
    try:
        started.close()
        heard.recv()
        time.sleep(delay)
    finally:
        worker.kill()
        worker.join()
    assert worker.exitcode == -signal.SIGKILL, "The worker failed before it was killed."


def recover(teams, saver, path):
    """Finish one chat, check it, and count where its kill had landed."""
    case, before = open_chat(teams, saver, path), saver.audit(path.name)
    ledger, chat, script = case.ledger, case.chat, case.script
    counts = Counter(mid_turn=+ledger.is_inside("turn"), inside_a_tool=+ledger.is_inside("tool"))
    case.check_after_kill()
    converse(case)
    saver.verify(path.name, before[-1].hash if before else None)
    script.agent.model.assert_done()  # it checks the pairing in every request
    assert [m.text for m in chat.history()] == [*itertools.chain(*script.turns.items())]
    assert not chat.pending()
    counts.update(case.check_at_end(saver.audit(path.name, content=True)))
    return counts


def items_of(open_calls):
    return [item for call in open_calls for item in call.arguments.values()]


def is_lookup(start):
    return start.content.get("idempotent") or start.content.get("read_only")


def check_effects(script, effects, audit, open_calls):
    """Each effect has one start. It happened once, or else it is listed as open."""
    assert len(effects) == len(set(effects)), f"An effect was repeated: {effects}"
    starts = [e for e in audit if e.kind == "tool_start" and not is_lookup(e)]
    items = [item for start in starts for item in start.content["arguments"].values()]
    assert sorted(items) == sorted(script.effects) and set(effects) <= set(items), items
    counts = Counter(effects=len(effects))
    for start, item in zip(starts, items, strict=True):
        [status] = [
            e.content["status"] for e in audit if (e.kind, e.key) == ("tool_end", start.key)
        ]
        assert status == "unknown" or (status == "ok" and item in effects), (item, status)
        came_late = any((e.kind, e.key) == ("tool_late", start.key) for e in audit)
        assert not came_late or item in effects, item
        is_open = status == "unknown" and not came_late
        assert is_open == (item in items_of(open_calls)), (item, status, open_calls)
        counts["late_results"] += came_late
        counts["unknown_outcomes"] += status == "unknown"
        counts["unknown_that_took_effect"] += status == "unknown" and item in effects
    return counts


def time_a_chat(teams, database, folder, team):
    """This also loads all that the workers need. No saver may be open when they are forked."""
    with open_saver(database) as saver:
        converse(open_chat(teams, saver, folder / f"{team}-cold"))
        start = time.monotonic()
        converse(open_chat(teams, saver, folder / f"{team}-warm"))
        return time.monotonic() - start


def drill(database, folder, port, kills, seed):
    teams = {
        "desk": partial(TeamChat, desk()),
        "office": partial(TeamChat, office()),
        "cashier": partial(CashierChat, port),
    }
    chance, counts = random.Random(seed), Counter(kills=kills, failed=0)
    seconds = {team: time_a_chat(teams, database, folder, team) for team in teams}
    for number, team in zip(range(kills), itertools.cycle(TEAMS)):
        delay = chance.uniform(0, 1.3 * seconds[team])
        kill_one(teams, database, folder / f"{team}-{number}", delay)
    with open_saver(database) as saver:  # by now, most of the dead holders' leases have run out
        for path in sorted(folder.glob("*-[0-9]*"), key=lambda path: path.stat().st_mtime):
            counts["chats"] += 1
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            try:
                counts.update(recover(teams, saver, path))
            except Exception as error:
                error.add_note(f"In the chat {path.name}.")
                traceback.print_exc()
                counts["failed"] += 1
    faulthandler.cancel_dump_traceback_later()
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int)
    parser.add_argument("store", nargs="?", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--database", help="an empty database to use, as a path or URL")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = options.database
        if not database and options.store == "postgres":
            database = stack.enter_context(Postgres()).new_database()
        port = stack.enter_context(payment_server(options.seed))
        counts = drill(database or folder / "threads.db", folder, port, options.kills, options.seed)
    print(json.dumps(counts))
    return bool(counts["failed"])


if __name__ == "__main__":
    raise SystemExit(main())
