"""Deadlines fire with no caller, and no thread holds up another."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from handoffgraph import Agent, SqliteSaver, StoreError, ToolContext, tool, wait_for
from handoffgraph.hosting import fire_due, keep_watch, timers
from handoffgraph.testing import Clock, FunctionModel, call


@tool(read_only=True)
def track(ctx: ToolContext, seconds: int) -> str:
    """Wait for a parcel."""
    return f"{wait_for('parcel', timeout=seconds)} {ctx.context}"


async def obey(request):
    last = request.messages[-1]
    if last.role != "tool":
        return call("track", seconds=int(last.text))
    if "stuck" in last.text:
        await asyncio.Event().wait()
    return RuntimeError("down") if "failing" in last.text else last.text


class Desk(Agent):
    model = FunctionModel(obey)
    tools = (track,)


def thread_id(thread):
    return thread.thread_id


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def saver(tmp_path, clock):
    with SqliteSaver(tmp_path / "threads.db", clock=clock) as made:
        yield made


def wait(saver, name, seconds=60, agent=None):
    chat = (agent or Desk()).chat(name, saver, context="a shop")
    chat.send(str(seconds))
    return chat


def fire(saver, context_for=thread_id):
    return asyncio.run(fire_due(Desk(), saver, context_for))


def test_a_pass_fires_all_that_is_due_of_its_own_team_once(saver, clock, monkeypatch):
    monkeypatch.setattr(timers, "AT_ONCE", 2)
    for name in "abcde":
        wait(saver, name)
    left = [wait(saver, "later", 61), wait(saver, "theirs", agent=Desk(name="other"))]
    clock.advance(60)

    async def race():
        return await asyncio.gather(*(fire_due(Desk(), saver, thread_id) for _ in range(2)))

    passes = asyncio.run(race())
    assert sorted(reply.text for each in passes for reply in each.replies.values()) == [
        f"None {name}" for name in "abcde"
    ]
    assert all(chat.pending() for chat in left)
    assert fire(saver).replies == {}


def test_a_turn_that_fails_is_left_to_a_person_and_holds_up_no_other(saver, clock):
    for name in ("failing", "no context", "sound"):
        wait(saver, name)
    clock.advance(60)
    fired = fire(saver, lambda thread: {"failing": "failing", "sound": "ok"}[thread.thread_id])
    assert {name: type(error) for name, error in fired.errors.items()} == {
        "failing": RuntimeError,
        "no context": KeyError,
    }
    assert fired.replies["sound"].text == "None ok"
    assert saver.due() == []
    assert {item.thread_id for item in saver.inbox(kind="unfinished")} == set(fired.errors)


def test_a_thread_that_stays_due_is_left_alone_for_longer_and_longer(saver, clock, monkeypatch):
    class Time:
        now = 0

        def monotonic(self):
            return self.now

    wait(saver, "damaged")
    clock.advance(60)
    monkeypatch.setattr(timers, "time", time := Time())
    tries = []
    with SqliteSaver(saver.store.address, clock=clock, audit_key="another") as keyed:
        for time.now in range(20):
            tries += [time.now] * len(fire(keyed).errors)
    assert tries == [0, 2, 6, 14]


@asynccontextmanager
async def watching(*given, **options):
    watch = asyncio.create_task(keep_watch(*given, seconds=0.01, **options))
    async with asyncio.timeout(60):
        yield
    watch.cancel()
    await asyncio.wait([watch])
    assert watch.cancelled()


async def until(condition):
    while not await asyncio.to_thread(condition):
        await asyncio.sleep(0.01)


def test_the_watch_outlives_an_outage_and_waits_for_no_turn(saver, clock, monkeypatch):
    stuck, later = wait(saver, "stuck"), wait(saver, "later", 120)
    wait(saver, "failing", 120)
    due, outages, told = saver.due, [StoreError("down")] * 3, []

    def flaky(*given, **options):
        if outages:
            raise outages.pop()
        return due(*given, **options)

    async def main():
        async with watching(Desk(), saver, thread_id, notify=told.append):
            clock.advance(60)
            await until(lambda: not stuck.pending())
            clock.advance(60)
            await until(lambda: told and later.history()[-1].text == "None later")

    monkeypatch.setattr(saver, "due", flaky)
    asyncio.run(main())
    assert [(item.kind, item.thread_id) for item in told] == [("unfinished", "failing")]


def test_a_due_thread_that_no_tick_moves_is_left_alone(saver, clock, monkeypatch):
    monkeypatch.setattr(timers, "FIRST_WAIT", 3600)
    config = {"configurable": {"thread_id": "t"}}
    Desk().compile(saver).invoke({"messages": [("user", "60")]}, config)
    clock.advance(60)
    ticked = []
    for _ in range(2):
        fire(saver, ticked.append)
    assert len(ticked) == len(saver.due()) == 1
