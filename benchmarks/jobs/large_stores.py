"""What a desk asks of a store with many threads. Its `path` may be a PostgreSQL URL."""

import asyncio

import large_store
from clock import timed

PAGE = 50


def fill(system, path, threads, waiting):
    with system.api.open_saver(path) as saver:
        large_store.fill(saver, threads, waiting)
    return {}


def _inbox_questions(saver, threads, waiting):
    before_last_page = large_store.name_of(max(waiting - PAGE - 1, 0) * threads // waiting)
    [deep] = saver.inbox(thread_id=before_last_page)
    filters = [{}, {"after": deep}, {"role": "finance"}, {"role": ["finance", "billing"]}]
    filters += [{"kind": kind} for kind in large_store.KINDS]
    filters += [{"where": {"shop": 3}}, {"where": {"owner": "user-0"}}]
    assert saver.inbox(limit=0).total == waiting
    return [lambda each=each: saver.inbox(**each, limit=PAGE) for each in filters]


def _thread_questions(saver, threads):
    middle = saver.thread(large_store.name_of(threads // 2)).listed
    filters = [{}, {"since": middle}, {"until": middle}, {"for_operator": True}]
    filters += [{"status": each} for each in ("idle", "paused", "staff", "failed", "unfinished")]
    filters += [{"where": {"shop": 0}}, {"where": {"owner": "user-0"}}]
    filters.append({"where": {"shop": 3}, "status": "failed"})
    return [lambda each=each: saver.threads(**each, order="newest", limit=PAGE) for each in filters]


def _slowest(questions, count):
    """Returns the mean cost of the question that takes longest. Each must find something."""
    samples = []
    for question in questions:
        assert question()
        with timed(count) as took:
            for _ in range(count):
                question()
        samples.append(took)
    return max(samples, key=lambda sample: sample["wall"])


def inbox(system, path, threads, waiting, count):
    """The slowest page of the inbox, with its count, among each filter and the last page."""
    with system.api.open_saver(path) as saver:
        return _slowest(_inbox_questions(saver, threads, waiting), count)


def thread_list(system, path, threads, count):
    """The slowest page of threads, newest first, among filters by status, date and metadata."""
    with system.api.open_saver(path) as saver:
        return _slowest(_thread_questions(saver, threads), count)


def poll(system, path, count):
    """What a server asks every second, when no deadline has passed and no item is new."""
    from handoffgraph.hosting import notify_new

    async def run(saver):
        await notify_new(saver, lambda item: None)
        with timed(count) as took:
            for _ in range(count):
                assert (saver.due("desk"), await notify_new(saver, print)) == ([], 0)
        return took

    with system.api.open_saver(path) as saver:
        return asyncio.run(run(saver))
