"""Running the tasks of one step."""

from __future__ import annotations

import asyncio
import inspect
from functools import partial
from typing import TYPE_CHECKING, Any

from ...concurrency.sync_async import Gate, in_thread, inline, on_loop, sleep, together
from ...control import Paused
from ...errors import NodeTimeoutError
from ...plan.plan import Function
from ...values import Cell, isolate
from .. import streams
from ..runtime import TaskRuntime, current
from ..state.results import Jumped, Result, Task, pack
from ..writes import merge_jumps, to_result
from . import child_graphs

if TYPE_CHECKING:
    from ..state.frames import Frame

MAX_THREADS = 64
"""How many sync nodes of one step run at once, unless the config sets `max_concurrency`."""


async def run_step(frame: Frame) -> None:
    """Give every task a result, or raise. A pause waits for the other tasks to finish."""
    if len(frame.tasks) != 1:
        return await _run_together(frame, frame.tasks)
    [task] = frame.tasks
    while task.result is None and not await _run(frame, task):
        if not (task.awaits and task.awaits()):
            raise Paused


async def _run_together(frame: Frame, tasks: list[Task]) -> None:
    limit = frame.config.get("max_concurrency")
    gate = Gate(limit or MAX_THREADS)

    async def run(task: Task) -> None:
        action = task.node.action
        if limit or (isinstance(action, Function) and not action.is_async):
            async with gate:
                finished = await _run(frame, task)
        else:
            finished = await _run(frame, task)
        if finished:
            await _finish(frame, task)

    ready = [task for task in tasks if task.result is None]
    while ready:
        await together([partial(run, task) for task in ready])
        ready = [task for task in ready if task.result is None and task.awaits and task.awaits()]
    if any(task.result is None for task in tasks):
        raise Paused


async def _finish(frame: Frame, task: Task) -> None:
    """With siblings still running, a task's result is committed on its own."""
    store_result(frame, task)
    if frame.pool:
        await frame.run.thread.commit()


def store_result(frame: Frame, task: Task) -> None:
    if task.result is not None and not task.stored:
        task.stored = True
        if writer := frame.run.thread.writer:
            content = {"task": task.id} | pack(task.result)
            writer.append("task", frame.where, task.node.name, content)
        if frame.listeners:
            streams.finished(frame, task)


async def _run(frame: Frame, task: Task) -> bool:
    """Run one task, with its retries. False if it paused."""
    node, attempt = task.node, 0
    while True:
        attempt += 1
        task.awaits, task.began = None, frame.run.thread.view.seq
        runtime: TaskRuntime = TaskRuntime(frame, task)
        token = current.set(runtime)
        try:
            if task.log and task.log.pauses:
                runtime.keep_waiting()
            if frame.listeners and attempt == 1:
                streams.started(frame, task)
            result = await (_timed(runtime) if node.timeout else _attempt(runtime))
        except Paused:
            await runtime.settle()
            runtime.tidy_pauses()
            if frame.listeners:
                streams.task_ended(frame, task)
            return False
        except Exception as error:
            await runtime.settle()
            frame.run.failed(error, runtime)
            policy = next((policy for policy in node.retries if policy.covers(error)), None)
            if policy is None or attempt >= policy.max_attempts:
                if frame.listeners:
                    streams.task_ended(frame, task, error)
                raise
            await sleep(policy.delay(attempt))
        else:
            if runtime.notes:
                runtime.flush()
            task.result = result
            if task.calls:  # with no cycle left, its children are freed at once
                task.calls, runtime.claimed = (), frozenset()
            return True
        finally:
            current.reset(token)


async def _timed(runtime: TaskRuntime) -> Result:
    node = runtime.task.node
    if inline():
        return await on_loop(_timed(runtime))
    try:
        async with asyncio.timeout(node.timeout) as deadline:
            return await _attempt(runtime)
    except TimeoutError:
        if not deadline.expired():
            raise
        raise NodeTimeoutError(
            f"Node {node.name!r} ran past its timeout of {node.timeout:g} s. "
            "Raise the timeout, or give the node a retry_policy."
        ) from None


async def _attempt(runtime: TaskRuntime) -> Result:
    frame, task = runtime.frame, runtime.task
    action, thread = task.node.action, frame.run.thread
    if not isinstance(action, Function):
        return await child_graphs.run_node(runtime, action)
    # The last step is committed before any node runs. A wrapper that resumes leaves that to its
    # child, so that nothing is stored if the child no longer fits the thread.
    if thread.writer and not (task.calls or action.commits):
        await thread.commit()
    state = task_input(frame, task, copy=not action.is_native)
    try:
        if action.is_native:
            returned = await runtime.call(action, state)
        elif action.is_async:
            returned = await on_loop(runtime.settled(runtime.call(action, state)))
        else:
            returned = await in_thread(runtime.call, action, state)
            if type(returned) is not dict and inspect.isawaitable(returned):
                returned = await on_loop(runtime.settled(returned))
    except Jumped as jumped:
        await runtime.settle()
        return jumped.result
    except BaseExceptionGroup as group:  # from a TaskGroup in a wrapper
        if group.split((Paused, Jumped))[1]:
            raise
        if group.subgroup(Paused):
            raise Paused from None
        return merge_jumps(repr(task.node.name), _jumps(group)) or Result()
    if runtime.child_paused and not action.is_native:
        raise Paused  # `gather(return_exceptions=True)` hides a pause, but does not answer it
    return to_result(frame, task.node.name, returned, runtime.returns)


def _jumps(error: BaseException) -> list[Result | None]:
    if isinstance(error, BaseExceptionGroup):
        return [jump for inner in error.exceptions for jump in _jumps(inner)]
    return [error.result] if isinstance(error, Jumped) else []


def task_input(frame: Frame, task: Task, copy: bool = True) -> Any:
    if isinstance(task.target, str):
        return frame.read(task.node.schema, frame.cells, copy)
    arg = task.target.arg
    value = arg.value if isinstance(arg, Cell) else {key: cell.value for key, cell in arg.items()}
    return isolate(value) if copy else value
