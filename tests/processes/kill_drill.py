"""Kill workers with SIGKILL at random moments, recover their chats, and check what happened.

    PYTHONPATH=examples:tests python tests/processes/kill_drill.py 200 [sqlite | postgres]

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
from pathlib import Path

from drill_teams import Ledger, desk, office
from services import Postgres

from handoffgraph import Approve, Reject, open_saver

HANG_SECONDS = 60
FORK = multiprocessing.get_context("fork")
SCRIPTS = {"desk": desk(), "office": office()}


def converse(saver, path):
    """Sending every message again is all that recovery takes. `path` names the team and thread."""
    script, ledger = SCRIPTS[path.name.split("-")[0]], Ledger(path)
    chat = script.agent.chat(path.name, saver, script.context(ledger))
    for number, (message, expected) in enumerate(script.turns.items()):
        with ledger.during("turn", number):
            reply = chat.send(message, message_id=str(number))
            while reply.status == "paused":
                answers = {
                    request.id: Reject("It may have run.") if request.value["repeat"] else Approve()
                    for request in chat.pending()
                }
                reply = chat.resume(answers, actor="ops", role="operator")
        assert (reply.status, reply.text) == ("done", expected), reply
    return script, chat


def work(database, prefix, started):
    with open_saver(database) as saver:
        started.send(None)
        for number in itertools.count():
            converse(saver, Path(f"{prefix}-{number}"))


def kill_one(database, prefix, delay):
    heard, started = FORK.Pipe(duplex=False)
    worker = FORK.Process(target=work, args=(database, prefix, started))
    worker.start()
    try:
        started.close()
        heard.recv()
        time.sleep(delay)
    finally:
        worker.kill()
        worker.join()
    assert worker.exitcode == -signal.SIGKILL, "The worker failed before it was killed."


def recover(saver, path):
    """Finish one chat, check it, and count where its kill had landed."""
    ledger, before = Ledger(path), saver.audit(path.name)
    counts = Counter(mid_turn=+ledger.is_inside("turn"), inside_a_tool=+ledger.is_inside("tool"))
    script, chat = converse(saver, path)
    saver.verify(path.name, before[-1].hash if before else None)
    script.agent.model.assert_done()  # it checks the pairing in every request
    assert [m.text for m in chat.history()] == [*itertools.chain(*script.turns.items())]
    assert not chat.pending()
    audit = saver.audit(path.name, content=True)
    counts.update(check_effects(script, ledger.read("effect"), audit))
    counts["repeats_rejected"] = sum(
        e.kind == "tool_end" and e.content["status"] == "rejected" for e in audit
    )
    assert counts["repeats_rejected"] == counts["unknown_outcomes"], counts
    return counts


def check_effects(script, effects, audit):
    """Each effect has one start. It happened once, or else the audit says that nobody knows."""
    assert len(effects) == len(set(effects)), f"An effect was repeated: {effects}"
    starts = [e for e in audit if e.kind == "tool_start" and not e.content["idempotent"]]
    items = [item for start in starts for item in start.content["arguments"].values()]
    assert sorted(items) == sorted(script.effects) and set(effects) <= set(items), items
    counts = Counter(effects=len(effects))
    for start, item in zip(starts, items, strict=True):
        [status] = [
            e.content["status"] for e in audit if (e.kind, e.key) == ("tool_end", start.key)
        ]
        assert status == "unknown" or (status == "ok" and item in effects), (item, status)
        counts["unknown_outcomes"] += status == "unknown"
        counts["unknown_that_took_effect"] += status == "unknown" and item in effects
    return counts


def time_a_chat(database, folder, team):
    """This also loads all that the workers need. No saver may be open when they are forked."""
    with open_saver(database) as saver:
        converse(saver, folder / f"{team}-cold")
        start = time.monotonic()
        converse(saver, folder / f"{team}-warm")
        return time.monotonic() - start


def drill(database, folder, kills, seed):
    chance, counts = random.Random(seed), Counter(kills=kills, failed=0)
    seconds = {team: time_a_chat(database, folder, team) for team in SCRIPTS}
    for number, team in zip(range(kills), itertools.cycle(SCRIPTS)):
        kill_one(database, folder / f"{team}-{number}", chance.uniform(0, 1.3 * seconds[team]))
    with open_saver(database) as saver:  # by now, most of the dead holders' leases have run out
        for path in sorted(folder.glob("*-[0-9]*"), key=lambda path: path.stat().st_mtime):
            counts["chats"] += 1
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            try:
                counts.update(recover(saver, path))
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
        counts = drill(database or folder / "threads.db", folder, options.kills, options.seed)
    print(json.dumps(counts))
    return bool(counts["failed"])


if __name__ == "__main__":
    raise SystemExit(main())
