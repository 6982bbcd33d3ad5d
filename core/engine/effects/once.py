"""`once`: a call that is not repeated when its node runs again."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from ...concurrency.sync_async import in_thread, on_loop, run_sync
from ...control import Paused
from ...ends import End
from ...errors import RepeatedEffectError, ToolError, UnknownOutcomeError, UnstorableValueError
from ...fingerprints import fingerprint
from ...plan.plan import is_async
from ..children import stored_outputs
from ..effect_records import ONCE, Effect, OpenCall, begun, news
from ..runtime import TaskRuntime, current, current_runtime
from ..state.results import Jumped
from .attempts import Attempt

T = TypeVar("T")


async def call(fn: Callable[..., Any], *args: Any) -> Any:
    """Call users' code, sync or async, from the engine."""
    result = fn(*args) if is_async(fn) else await in_thread(fn, *args)
    if not inspect.isawaitable(result):
        return result
    runtime = current.get()
    result = await on_loop(runtime.settled(result) if runtime else result)
    if runtime and runtime.child_paused:  # gather(return_exceptions=True) caught the pause
        raise Paused
    return result


def once(
    name: str, fn: Callable[..., T], /, *args: Any, idempotent: bool = False, **kwargs: Any
) -> T:
    """Call `fn` and journal its result, which later runs of this node get without the call.

    A call that raised ToolError is made again, unless its node has gone on since. One that raised
    anything else, or was cut off, is open: reaching it again raises UnknownOutcomeError, unless it
    is `idempotent`. Reaching a finished one with other arguments raises RepeatedEffectError.
    """
    return run_sync(aonce(name, fn, *args, idempotent=idempotent, **kwargs))


async def aonce(
    name: str,
    fn: Callable[..., Awaitable[T]] | Callable[..., T],
    /,
    *args: Any,
    idempotent: bool = False,
    **kwargs: Any,
) -> T:
    """`once` for async nodes."""
    work = _Once(current_runtime(), name, partial(fn, *args, **kwargs), idempotent)
    return await work.result()  # type: ignore[no-any-return]


class _Once:
    def __init__(self, runtime: TaskRuntime, name: str, fn: partial[Any], idempotent: bool) -> None:
        self._runtime, self._name, self._fn, self._idempotent = runtime, name, fn, idempotent
        self._label = runtime.label(f"once:{name}")
        self._given = self._fingerprints()
        self._may_repeat = runtime.frame.run.repeat_effects

    async def result(self) -> Any:
        before = self._runtime.effect(ONCE, self._label)
        if before.starts and before.end is End.DONE:
            if self._has_same_arguments(before):
                return stored_outputs.load(self._runtime, self._stored(before))
            if self._label in self._runtime.rehearsed:  # that was another call, made by a rule
                self._label = self._runtime.label(f"once:{self._name}")
                return await self.result()
            if not self._may_repeat:
                raise self._other_arguments()
        if before.starts and before.end is End.DECLINED and self._went_on_after(before):
            raise _declined_again(before)

        own = self._runtime.effect(ONCE, self._label, inherited=False)
        # With no key to give its provider, an idempotent one is as safe to repeat as a lookup.
        attempt = Attempt(self._runtime, own, self._name, read_only=self._idempotent)
        if not self._idempotent:
            if not self._may_repeat and self._was_settled_as_done():
                raise self._lost_result()
            earlier = before if before.doubt else self._open_elsewhere()
            if earlier and not self._may_repeat:
                raise self._unknown_outcome(earlier.id)
            if earlier and not own.starts and self._has_same_arguments(earlier):
                attempt.id = earlier.id
        return await attempt.run(partial(self._run, attempt))

    def _fingerprints(self) -> dict[str, str]:
        """A digest of each argument. They may be secret, so they are not stored themselves."""
        context = self._runtime.context
        held = context if isinstance(context, Mapping) else getattr(context, "__dict__", {})
        opaque = [id(each) for each in (context, *held.values())]
        given = [*enumerate(self._fn.args), *self._fn.keywords.items()]
        salt = self._runtime.thread_id or ""
        return {str(key): fingerprint(value, salt, opaque) for key, value in given}

    def _has_same_arguments(self, earlier: Effect) -> bool:
        """An argument that the call itself changed, such as a ledger, is not compared."""
        then = earlier.start.get("given", self._given)
        ended = earlier.late or earlier.ending
        changed = ended.get("changed", ()) if ended else ()
        keys = (then.keys() | self._given.keys()) - set(changed)
        return all(then.get(key) == self._given.get(key) for key in keys)

    def _stored(self, done: Effect) -> dict[str, Any]:
        """Return what a finished call kept of its result."""
        for record in filter(None, (done.ending, done.late)):
            content: dict[str, Any] = record.content
            if "result" in content:
                return content
            if "unstorable" in content:
                raise UnstorableValueError(content["unstorable"])
        raise self._lost_result()

    def _went_on_after(self, declined: Effect) -> bool:
        """Whether the task has acted or paused since, perhaps by paying another way."""
        word = declined.settlement or declined.late or declined.ending
        log, since = self._runtime.task.log, declined.start.seq
        if not (word and word.has("end")):
            return False
        later = [each for each in begun(self._runtime.thread, ONCE, since) if self._is_ours(each)]
        if any(each.end is not End.DECLINED for each in later):
            return True
        if not (log and declined.ending):
            return False
        steps = [*(pause.seq for pause in log.pauses), *(call.seq for call in log.calls)]
        return max(steps, default=0) > declined.ending.seq

    def _was_settled_as_done(self) -> bool:
        """Whether this task's earlier try at this call took effect, as a retry loop cannot know."""
        return any(
            each.effect.name == self._name
            and self._is_ours(each.effect)
            and self._has_same_arguments(each.effect)
            for each in news(self._runtime.thread)
            if each.end is End.DONE and not each.is_late
        )

    def _is_ours(self, other: Effect) -> bool:
        return bool(other.start.get("task") == self._runtime.task.id)

    def _lost_result(self) -> UnknownOutcomeError:
        return UnknownOutcomeError(
            f"once({self._name!r}) was settled as having taken effect, but its result is lost. "
            "Catch this error in the node, or close the run with cancel()."
        )

    def _open_elsewhere(self) -> Effect | None:
        """Return another open call of this name that this one may repeat, as in a retry loop.

        Once its task is over, an unknown one may come back with any arguments.
        """
        calls = [each for each in self._runtime.open_calls(self._name) if self._is_namesake(each)]
        if not calls:
            return None
        for each in calls:
            if self._has_same_arguments(each.attempts[0]):
                return each.attempts[0]
        view = self._runtime.thread.view
        unfinished = {task.id for task in view.unfinished(view.head())}
        for each in calls:
            if each.end == End.UNKNOWN and each.attempts[-1].start.get("task") not in unfinished:
                return each.attempts[0]
        return None

    def _is_namesake(self, call: OpenCall) -> bool:
        return call.tool == self._name and call.attempts[0].kinds is ONCE

    def _unknown_outcome(self, id: str) -> UnknownOutcomeError:
        return UnknownOutcomeError(
            f"once({self._name!r}) failed or was cut off, and may or may not have taken effect. "
            f"Check that, and say so with settle(..., {id!r}, took_effect=), or run with "
            "repeat_effects=True. If repeating it is always safe, pass idempotent=True."
        )

    def _other_arguments(self) -> RepeatedEffectError:
        return RepeatedEffectError(
            f"once({self._name!r}) has run with other arguments, so its result is not this "
            'call\'s. Give each call a name of its own, such as f"pay {order_id}", and make '
            "times and ids with once(). To run it anew, pass repeat_effects=True to invoke."
        )

    async def _run(self, attempt: Attempt) -> Any:
        runtime = self._runtime
        content: dict[str, Any] = {"given": self._given, "task": runtime.task.id}
        if runtime.in_call:
            content["part"] = runtime.in_call
        await attempt.begin(content, idempotent=self._idempotent)
        try:
            stored = await runtime.branch(self._label, partial(self._call, attempt))
        except Paused:
            attempt.pause()
            raise
        except Jumped:
            attempt.leave()
            raise
        except Exception as error:
            raised = {"raised": type(error).__name__}
            if isinstance(error, ToolError):
                raised["text"] = str(error)
            await self._finish(attempt, attempt.end_of(error), raised)
            raise
        try:
            await self._finish(attempt, End.DONE, stored)
        except UnstorableValueError as error:
            await self._finish(attempt, End.DONE, {"unstorable": str(error)})
            raise
        await runtime.commit()
        return stored_outputs.load(runtime, stored)

    async def _call(self, attempt: Attempt, branch: TaskRuntime) -> dict[str, Any]:
        attempt.enclose(branch)
        stored_outputs.carry(self._runtime, branch)
        return stored_outputs.store(branch, await call(self._fn))

    async def _finish(self, attempt: Attempt, end: End, content: dict[str, Any]) -> None:
        now = self._fingerprints() if self._given else {}
        if changed := [key for key in now if now[key] != self._given[key]]:
            content = content | {"changed": changed}
        await attempt.finish(end, content)


def _declined_again(declined: Effect) -> ToolError:
    """Return the error that a call was declined with. Its class is looked up, never imported."""
    said = declined.ending.content if declined.ending else {}
    classes = [ToolError]
    for cls in classes:
        classes += cls.__subclasses__()
    found = next((cls for cls in classes if cls.__name__ == said.get("raised")), ToolError)
    return found.__new__(found, said.get("text", f"once({declined.name!r}) did not take effect."))
