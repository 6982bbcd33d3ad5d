"""Programs that fork with a saver open: `python forked_savers.py SCENE WHERE`.

Each ends with an error unless its checks pass in every process.
"""

import asyncio
import faulthandler
import gc
import operator
import os
import signal
import sys
import threading
from typing import Annotated, TypedDict

import handoffgraph as hg
from handoffgraph.core.journal import leases


class State(TypedDict):
    log: Annotated[list[str], operator.add]


def send(saver, thread_id, node=lambda state: {"log": ["ok"]}, is_async=False):
    graph = hg.StateGraph(State).add_node("node", node).add_edge(hg.START, "node").compile(saver)
    given = ({"log": ["hi"]}, {"configurable": {"thread_id": thread_id}})
    state = asyncio.run(graph.ainvoke(*given)) if is_async else graph.invoke(*given)
    return state["log"]


def fork(work):
    """Start a child that does `work` and exits as a program does, and return how to wait for it."""
    pid = os.fork()
    if pid == 0:
        signal.alarm(60)  # one that hangs must not outlive the test
        work()
        gc.collect()
        sys.exit()

    def join():
        assert os.waitpid(pid, 0)[1] == 0

    return join


def raises(error, work):
    try:
        work()
    except error:
        return True
    return False


def connections(saver):
    """The server's process for the saver's one connection, on PostgreSQL."""
    if not isinstance(saver, hg.PostgresSaver):
        return set()
    return set(saver.store.query("SELECT pg_backend_pid()"))


def preloaded(saver):
    """Children and their parent take turns on one thread, and each child closes its copy."""
    send(saver, "t", is_async=True)
    before = connections(saver)

    def take_turns():
        for number in range(6):
            send(saver, "t", is_async=number % 2)

    def child():
        assert not before & connections(saver)
        take_turns()
        saver.verify("t")
        saver.close()

    children = [fork(child) for _ in range(3)]
    take_turns()
    for join in children:
        join()
    turns = 26 if saver.store.blocking else 8  # in memory, each child has a copy of its own
    assert send(saver, "t") == ["hi", "ok"] * turns
    assert before == connections(saver)
    saver.verify("t")


def during_a_run(saver):
    """Another thread of the parent holds a thread. The child neither takes it nor gives it up."""
    began, may_end = threading.Event(), threading.Event()

    def hold(state):
        began.set()
        may_end.wait()
        return {"log": ["held"]}

    def child():
        saver.busy_timeout = 0
        if saver.store.blocking:
            assert raises(hg.ThreadBusyError, lambda: send(saver, "held"))
        else:  # in its copy, the run was cut off
            assert send(saver, "held")[-2:] == ["hi", "ok"]
        assert send(saver, "own", is_async=True) == ["hi", "ok"]

    leases.LEASE_SECONDS = 600
    logs = []
    holder = threading.Thread(target=lambda: logs.append(send(saver, "held", hold, is_async=True)))
    holder.start()
    began.wait()
    fork(child)()
    may_end.set()
    holder.join()
    assert logs == [["hi", "held"]]
    saver.verify("held")


def during_commits(saver):
    """The parent's other threads are committing, and so hold locks, at each of many forks."""
    done = threading.Event()
    counts = {}

    def keep_sending(name, is_async):
        while not done.is_set():
            counts[name] = len(send(saver, name, is_async=is_async)) // 2

    def child():
        assert send(saver, f"child {os.getpid()}", is_async=True) == ["hi", "ok"]
        for name in "ab":
            saver.audit(name)
        os._exit(0)

    busy = [threading.Thread(target=keep_sending, args=each) for each in [("a", 0), ("b", 1)]]
    send(saver, "warm", is_async=True)
    for thread in busy:
        thread.start()
    for _ in range(12):
        fork(child)()
    assert all(thread.is_alive() for thread in busy)
    done.set()
    for thread in busy:
        thread.join()
    for name, count in counts.items():
        assert send(saver, name) == ["hi", "ok"] * (count + 1)
        saver.verify(name)


def inside_a_node(saver):
    """The child returns into its parent's run, of which it can store nothing."""
    parent = os.getpid()

    def node(state):
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
        return {"log": ["parent" if pid else "child"]}

    try:
        log = send(saver, "t", node)
    except hg.StoreError as error:
        assert os.getpid() != parent and "forked" in str(error)
        return
    if os.getpid() == parent:
        assert log == ["hi", "parent"]
        saver.verify("t")
    else:
        assert not saver.store.blocking


def renewing(saver):
    """The child keeps its own lease alive, though its parent's renewer was running at the fork."""
    renewed = threading.Event()
    renew = saver.store.renew

    def noted(held, seconds):
        renew(held, seconds)
        if any(lease.thread_id == "child" for lease in held):
            renewed.set()

    def outlast_a_renewal(state):
        assert renewed.wait(60)

    leases.RENEW_SECONDS = 0
    saver.store.renew = noted
    send(saver, "parent")
    fork(lambda: send(saver, "child", outlast_a_renewal))()


def outliving(saver):
    """The parent closes its saver while the child's is in use, and no commit is lost."""
    send(saver, "t")
    (child_began, begin), (parent_closed, close) = os.pipe(), os.pipe()

    def child():
        send(saver, "t")
        os.write(begin, b".")
        os.read(parent_closed, 1)
        send(saver, "t")
        os._exit(0)

    join = fork(child)
    os.read(child_began, 1)
    saver.close()
    os.write(close, b".")
    join()
    if saver.store.blocking:
        with hg.open_saver(sys.argv[2]) as again:
            assert send(again, "t") == ["hi", "ok"] * 4


if __name__ == "__main__":
    faulthandler.register(signal.SIGALRM, chain=True)
    scene, where = sys.argv[1:]
    if where.startswith("postgresql://"):
        globals()[scene](hg.PostgresSaver(where, connections=1))
    else:
        globals()[scene](hg.InMemorySaver() if where == "memory" else hg.SqliteSaver(where))
