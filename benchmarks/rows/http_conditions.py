"""Checks that runs over HTTP were what their rows say, without ending the run if one was not.

Each takes the samples of a row: a list for each `Trial`.
"""

from statistics import median

from targets import NAMES, Check

LEAST_ALONE = 0.95
LEAST_PACE = 0.95


def streams_what_is_heard(samples, listen):
    """A listener needs the supervisor's two requests streamed, since either might be the answer."""
    needed = {"desk": 2 if listen else 0, "worker": 0}
    faults = set()
    for trial, runs in samples.items():
        for run in runs:
            if run["streamed"] != needed:
                faults.add(f"{NAMES[trial.system]} streamed {_requests(run['streamed'])}")
    if faults:
        return Check(f"{'; '.join(sorted(faults))} (needed: {_requests(needed)})", False)
    return Check(f"every system streamed {_requests(needed)}", True)


def tokens_come_alone(samples):
    """Tokens that share a read cost less, so a system that fell behind would look cheaper."""
    shares = {trial: median(run["alone"] for run in runs) for trial, runs in samples.items()}
    worst = min(shares, key=shares.get)
    text = (
        f"{shares[worst]:.1%} of tokens were heard before the next was written, "
        f"in the worst case, {NAMES[worst.system]} (at least {LEAST_ALONE:.0%})"
    )
    return Check(text, shares[worst] >= LEAST_ALONE)


def all_at_once(samples, chats):
    fewest, trial = _lowest(samples, "together")
    if fewest < chats:
        return Check(f"{NAMES[trial.system]} streamed only {fewest} at once", False)
    return Check(f"every system had all {chats} answers open together", True)


def server_keeps_pace(samples, pace):
    slowest, _ = _lowest(samples, "pace")
    least = pace * LEAST_PACE
    text = f"the server's slowest answer ran at {slowest:.1f} tokens a second"
    return Check(f"{text} (at least {least:g})", slowest >= least)


def _lowest(samples, fact):
    return min((run[fact], trial) for trial, runs in samples.items() for run in runs)


def _requests(streamed):
    return (
        f"{streamed['desk']:g} of the supervisor's 2 requests "
        f"and {streamed['worker']:g} of the worker's 3"
    )
