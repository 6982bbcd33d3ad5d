"""Sync and async callers on one engine."""

import asyncio
import threading
from contextvars import ContextVar

import pytest
from graph_kit import PATIENCE, THREAD, State, fan, line, logs, wrapper

from handoffgraph import (
    START,
    NodeTimeoutError,
    RetryPolicy,
    RunCancelledError,
    StateGraph,
    ThreadBusyError,
)


async def later(state):
    await asyncio.sleep(0)
    return {"log": ["later"]}


def hanging(started, ended):
    async def hang(state):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            ended.set()

    return hang


def test_a_lone_sync_node_runs_on_the_caller_s_thread(maybe_saver):
    seen = []
    child = line(a=lambda s: seen.append(threading.current_thread()))
    line(maybe_saver, shared=child, wrapped=wrapper(child)).invoke({}, THREAD)
    assert seen == [threading.current_thread()] * 2


def test_a_sync_node_leaves_an_async_caller_s_loop_free(nest):
    async def main():
        loop, answered = asyncio.get_running_loop(), threading.Event()

        def block(state):
            loop.call_soon_threadsafe(answered.set)
            return {"log": [answered.wait(PATIENCE)]}

        return await line(child=nest(line(block=block))).ainvoke({})

    assert asyncio.run(main())["log"] == [True]


def test_a_sync_call_works_inside_a_running_loop(maybe_saver, nest):
    graph = line(maybe_saver, a=later, child=nest(fan(b=logs("b"), c=later)))

    async def notebook():
        return graph.invoke({}, THREAD)["log"], len(list(graph.stream({}, THREAD)))

    assert asyncio.run(notebook()) == (["later", "b", "later"], 2)


def test_an_async_node_may_make_a_sync_call(run, maybe_saver):
    child = fan(a=logs("a"), b=later)

    async def call(state):
        return child.invoke(state)

    assert run(line(maybe_saver, call=call), {}, THREAD)["log"] == ["a", "later"]


def test_a_sync_node_may_start_its_own_loop(run, maybe_saver):
    child = fan(a=logs("a"), b=later)
    graph = line(maybe_saver, call=lambda s: asyncio.run(child.ainvoke(s)))
    assert run(graph, {}, THREAD)["log"] == ["a", "later"]


def test_nested_sync_calls_never_starve(run):
    everyone = threading.Barrier(4**3, timeout=PATIENCE)
    graph = line(meet=lambda s: {"total": everyone.wait() >= 0})
    for _ in range(3):
        graph = fan(**dict.fromkeys("abcd", wrapper(graph)))
    assert run(graph, {})["total"] == 4**3


def test_context_and_context_variables_reach_every_node(run, nest):
    variable = ContextVar("variable")
    variable.set("v")

    def read(state, runtime):
        return {"log": [variable.get() + runtime.context]}

    assert run(line(child=nest(fan(a=read, b=read))), {}, context="c")["log"] == ["vc", "vc"]


def test_cancelling_the_task_stops_every_descendant(maybe_saver, nest):
    started, ended = threading.Event(), threading.Event()
    inner = fan(hang=hanging(started, ended), other=logs("x"))
    graph = line(maybe_saver, middle=nest(line(inner=nest(inner))))

    async def main():
        task = asyncio.create_task(graph.ainvoke({}, THREAD))
        assert await asyncio.to_thread(started.wait, PATIENCE)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(ended.wait, PATIENCE)

    asyncio.run(main())


def test_cancel_stops_a_run_on_another_thread(run, saver, nest):
    started, ended = threading.Event(), threading.Event()
    graph = line(saver, child=nest(line(hang=hanging(started, ended))))
    canceller = threading.Thread(target=lambda: started.wait(PATIENCE) and graph.cancel(THREAD))
    canceller.start()
    with pytest.raises(RunCancelledError):
        run(graph, {}, THREAD)
    canceller.join()
    assert ended.wait(PATIENCE)
    assert graph.get_state(THREAD).next == ()


def test_a_timeout_names_its_node(run):
    hang = hanging(threading.Event(), threading.Event())
    graph = StateGraph(State).add_node(hang, timeout=0.01).add_edge(START, "hang").compile()
    with pytest.raises(NodeTimeoutError, match="'hang'"):
        run(graph, {})


def test_stop_iteration_in_a_node_is_an_error_and_no_hang(run):
    with pytest.raises(RuntimeError, match="StopIteration"):
        run(fan(a=lambda s: next(iter(())), b=logs("b")), {})


def test_runs_on_one_thread_take_turns(saver):
    graph = line(saver, a=later, b=logs("b"))

    async def main():
        await asyncio.gather(*(graph.ainvoke({}, THREAD) for _ in range(5)))

    asyncio.run(main())
    assert graph.get_state(THREAD).values["log"] == ["later", "b"] * 5


def test_a_run_that_enters_its_own_thread_fails_at_once(run, saver):
    graph = line(saver, again=lambda s: graph.invoke({}, THREAD))
    with pytest.raises(ThreadBusyError, match="again"):
        run(graph, {}, THREAD)


def test_cancel_reaches_a_child_that_a_wrapper_streams(run, saver):
    started, ended = threading.Event(), threading.Event()
    child = line(hang=hanging(started, ended))
    graph = line(saver, child=lambda s: {"log": list(child.stream(s))})
    canceller = threading.Thread(target=lambda: started.wait(PATIENCE) and graph.cancel(THREAD))
    canceller.start()
    with pytest.raises(RunCancelledError):
        run(graph, {}, THREAD)
    canceller.join()
    assert ended.wait(PATIENCE)


def test_a_timed_out_node_is_retried_with_its_child(run, maybe_saver, nest):
    hangs = [True]

    async def slow_at_first(state):
        if hangs and hangs.pop():
            await asyncio.Event().wait()
        return {"log": ["b"]}

    child, retry = line(a=logs("a"), b=slow_at_first), RetryPolicy(initial_interval=0)
    builder = StateGraph(State).add_node("child", nest(child), timeout=0.25, retry_policy=retry)
    graph = builder.add_edge(START, "child").compile(maybe_saver)
    assert run(graph, {}, THREAD)["log"] == ["a", "b"]
