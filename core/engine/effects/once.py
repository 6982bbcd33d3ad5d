"""`once`: a call that is not repeated when its node runs again."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from ...concurrency import run_sync
from ...control import Paused
from ...data_masks import masked, masks
from ...ends import End
from ...errors import RepeatedEffectError, ToolError, UnknownOutcomeError, UnstorableValueError
from ...fingerprints import fingerprint
from ...journal.effect_records import ONCE, Effect, OpenCall, begun, news
from ..children import stored_outputs
from ..runtime import TaskRuntime, current_runtime
from ..state.results import Jumped
from .attempts import Attempt
from .user_code import call

T = TypeVar("T")


def once(
    name: str, fn: Callable[..., T], /, *args: Any, idempotent: bool = False, **kwargs: Any
) -> T:
    """Call a function and journal its result, so that a later run of this node does not repeat it.

    A node or a tool runs again from its first line after a pause, a retry or a crash. Wrap in
    `once` what must not happen twice, such as a payment, or must not change, such as a new id.

    When the call is reached again, what happens depends on how it ended:

    - It returned: its stored result is returned.
    - It raised `ToolError`, which says that nothing took effect: it runs again. If the node has
      gone on to another effect or a pause since, that error is raised again instead.
    - It raised anything else, or was cut off: it is an `OpenCall`. It runs again only if it is
      `idempotent`, is settled as not having taken effect, or the run has `repeat_effects=True`.

    Args:
        name: Names the call in the journal. Calls with one name in one task are told apart by
            their order.
        fn: The function to call. Its result must be storable.
        *args: Positional arguments for `fn`. Only digests of the arguments are stored.
        idempotent: Whether it is always safe to call `fn` again after an error or a crash. Set it
            for a call that only makes a value, or a customer is told that an action was completed.
        **kwargs: Keyword arguments for `fn`.

    Returns:
        What `fn` returned, now or in an earlier run.

    Raises:
        UnknownOutcomeError: The call is open, or was settled as done and so has no result.
        RepeatedEffectError: The call has returned before, with other arguments.
        UnstorableValueError: `fn` ran, but its result cannot be stored.
        InvalidInputError: No graph is running here.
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
    """The async form of `once`. `fn` may be a sync or an async function."""
    work = _Once(current_runtime(), name, partial(fn, *args, **kwargs), idempotent)
    return await work.result()  # type: ignore[no-any-return]


class _Once:
    """One place where a task reaches `once`, in one run of that task."""

    def __init__(self, runtime: TaskRuntime, name: str, fn: partial[Any], idempotent: bool) -> None:
        self._runtime = runtime
        self._name = name
        self._fn = fn
        self._idempotent = idempotent
        self._label = runtime.label(f"once:{name}")
        self._given = self._fingerprints()
        self._may_repeat = runtime.frame.run.repeat_effects

    async def result(self) -> Any:
        """Return the stored result, or make the call, or raise if neither is right."""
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

        attempt = self._new_attempt(before)
        return await attempt.run(partial(self._run, attempt))

    def _new_attempt(self, before: Effect) -> Attempt:
        """Return the attempt to make, or raise if it might repeat an effect unasked."""
        own = self._runtime.effect(ONCE, self._label, inherited=False)
        # With no key to give its provider, an idempotent one is as safe to repeat as a lookup.
        attempt = Attempt(self._runtime, own, self._name, read_only=self._idempotent)
        if self._idempotent:
            return attempt

        if not self._may_repeat and self._was_settled_as_done():
            raise self._lost_result()
        earlier = before if before.doubt else self._open_elsewhere()
        if earlier is None:
            return attempt
        if not self._may_repeat:
            raise self._unknown_outcome(earlier.id)
        if not own.starts and self._has_same_arguments(earlier):
            attempt.id = earlier.id
        return attempt

    def _fingerprints(self) -> dict[str, str]:
        """Return a digest of each argument. They may be secret, so they are not stored."""
        context = self._runtime.context
        held = context if isinstance(context, Mapping) else getattr(context, "__dict__", {})
        opaque = [id(each) for each in (context, *held.values())]
        given = [*enumerate(self._fn.args), *self._fn.keywords.items()]
        salt = self._runtime.thread_id or ""
        return {str(key): fingerprint(value, salt, opaque) for key, value in given}

    def _has_same_arguments(self, earlier: Effect) -> bool:
        return earlier.was_given({"given": self._given})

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
        latest = declined.settlement or declined.late or declined.ending
        if latest is None or not latest.has("end"):
            return False
        later = begun(self._runtime.thread, ONCE, declined.start.seq)
        if any(self._is_ours(each) and each.end is not End.DECLINED for each in later):
            return True

        log = self._runtime.task.log
        if not (log and declined.ending):
            return False
        steps: list[float] = [pause.seq for pause in log.pauses]
        steps += [child.seq for child in log.children]
        return max(steps, default=0) > declined.ending.seq

    def _was_settled_as_done(self) -> bool:
        """Whether someone has said that this task's earlier try at this call took effect.

        A retry loop in the node cannot know that, and would make the call again.
        """
        log = self._runtime.task.log
        began = log.checkpoint.seq if log else 0
        return any(
            each.effect.name == self._name
            and self._is_ours(each.effect)
            and self._has_same_arguments(each.effect)
            for each in news(self._runtime.thread, began)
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
            "times and ids with once(..., idempotent=True). To run it anew, pass "
            "repeat_effects=True to invoke."
        )

    async def _run(self, attempt: Attempt) -> Any:
        """Record the start, call the function in a branch of its own, and record the end."""
        runtime = self._runtime
        content: dict[str, Any] = {"given": self._given, "task": runtime.task.id}
        if runtime.in_call:
            content["part"] = runtime.in_call
        await attempt.begin(content, idempotent=self._idempotent)
        try:
            stored = await runtime.branch(self._label, partial(self._call, attempt))
        except (Paused, Jumped) as cause:
            attempt.record_unwinding(cause)
            raise
        except Exception as error:
            raised = {"raised": type(error).__name__}
            if isinstance(error, ToolError):
                error.args = masked(error.args)  # as a later run will raise it
                raised["text"] = masked(str(error))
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
        result = await call(self._fn)
        return stored_outputs.store(branch, masked(result) if masks.get() else result)

    async def _finish(self, attempt: Attempt, end: End, content: dict[str, Any]) -> None:
        now = self._fingerprints() if self._given else {}
        changed = [key for key in now if now[key] != self._given[key]]
        if changed:
            content = content | {"changed": changed}
        await attempt.finish(end, content)


def _declined_again(declined: Effect) -> ToolError:
    """Return the error that a call was declined with. Its class is looked up, never imported."""
    content = declined.ending.content if declined.ending else {}
    cls = _tool_error_named(content.get("raised"))
    text = content.get("text", f"once({declined.name!r}) did not take effect.")
    return cls.__new__(cls, text)  # a subclass's __init__ may take other arguments


def _tool_error_named(name: str | None) -> type[ToolError]:
    """Return the subclass of ToolError that has this name, or else ToolError."""
    waiting = deque([ToolError])
    while waiting:
        cls = waiting.popleft()
        if cls.__name__ == name:
            return cls
        waiting.extend(cls.__subclasses__())
    return ToolError
