"""Models that answer from a script or a function."""

from __future__ import annotations

import asyncio
import inspect
import re
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import replace
from typing import Any, Protocol

from ..agents import records
from ..agents.models import ModelListener, ModelRequest
from ..core import AIMessage, AnyMessage, Usage
from .request_checks import check_request
from .steps import ScriptError, Step, outcome

_WORD = re.compile(r"\S+\s*|\s+")


Outcome = AIMessage | BaseException
"""A reply, or the exception to raise in its place."""
NextStep = Callable[[ModelRequest], Awaitable[Outcome]]


class ReplyHook(Protocol):
    """Lets `crash_test` answer for a test model, without using up a step of its script."""

    async def reply(self, request: ModelRequest, next_step: NextStep) -> Outcome:
        """Return an outcome of the hook's own, or else that of `next_step(request)`."""


reply_hook: ContextVar[ReplyHook | None] = ContextVar("reply_hook", default=None)


class BaseTestModel:
    """What test models share: each request is checked and kept, and the answer is streamed.

    Attributes:
        requests: Every request that the model has had, oldest first.
    """

    has_price = True

    def __init__(self) -> None:
        self.requests: list[ModelRequest] = []
        self._failures: list[ScriptError] = []
        self._call_numbers = iter(range(1, sys.maxsize))  # `itertools.count` cannot be copied

    async def _answer(self, request: ModelRequest) -> Outcome:
        """Return the model's next step. Raise `ScriptError` if it has none."""
        raise NotImplementedError

    async def complete(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
        """Keep the request in `requests`, and answer it with the next step.

        Args:
            request: What the agent asks.
            listener: Hears the reply's text, a word at a time.

        Returns:
            The step's reply. A call with no id gets one, and a reply with no usage gets an
            estimate of four characters a token, at no cost.

        Raises:
            ScriptError: There is no step for this request, or OpenAI would refuse it, as when a
                tool call has no result.
            BaseException: The step is an exception.
        """
        request = replace(request, messages=list(request.messages))
        self.requests.append(request)
        try:
            check_request(request)
            hook = reply_hook.get()
            if hook is None:
                reply = await self._answer(request)
            else:
                reply = await hook.reply(request, self._answer)
        except ScriptError as error:
            self._failures.append(error)
            raise
        if isinstance(reply, BaseException):
            raise reply
        for word in _WORD.findall(reply.text):
            listener.text(word)
        calls = tuple(
            call if call.id else replace(call, id=f"call_{next(self._call_numbers)}")
            for call in reply.tool_calls
        )
        usage = reply.usage
        if not usage:
            input_tokens = sum(map(_tokens, request.messages))
            usage = Usage(input_tokens, _tokens(reply), cost=0.0)
        return replace(reply, tool_calls=calls, usage=usage)

    def assert_done(self) -> None:
        """Fail if this model failed, even where the code under test caught the error.

        Raises:
            ScriptError: The model's first failure.
        """
        if self._failures:
            raise self._failures[0]


class ScriptedModel(BaseTestModel):
    """A model that gives prepared replies, in order.

    A step is one reply: `say(...)`, `call(...)`, plain text, an `AIMessage`, or a list of those. An
    exception, or an exception's class, is raised in place of a reply.

    Args:
        *steps: The script that is shared by all agents with none of their own.
        **scripts: The script of the agent with that name: a list of steps, or a single step.
            That named `ask` is for the calls of `ctx.ask`, which otherwise take their agent's.

    Attributes:
        requests: Every `ModelRequest` that the model has had, oldest first.
        name: "scripted", under which the journal records its calls.

    Raises:
        ScriptError: A step is none of those things.

    Example:
        ```python
        model = ScriptedModel(call("pay", order_id="17"), say("Done."))
        ```
    """

    name = "scripted"

    def __init__(self, /, *steps: Step, **scripts: Sequence[Step] | Step) -> None:
        super().__init__()
        self._shared = _queue(steps)
        self._scripts = {agent: _queue(script) for agent, script in scripts.items()}

    async def _answer(self, request: ModelRequest) -> Outcome:
        script = self._scripts.get(request.agent, self._shared)
        if request.purpose == records.ASK:
            script = self._scripts.get(records.ASK, script)
        try:
            return script.popleft()
        except IndexError:
            last = request.messages[-1]
            named = f" There are scripts for {', '.join(self._scripts)}." if self._scripts else ""
            raise ScriptError(
                f"The script has no step left for {request.agent!r}, whose request ends with "
                f"the {last.role} message {last.text[:200]!r}.{named}"
            ) from None

    def assert_done(self) -> None:
        """Fail if a step is unused, or if this model failed and the error was caught.

        Raises:
            ScriptError: The model's first failure, or else a count of the unused steps.
        """
        super().assert_done()
        scripts = {"the script": self._shared, **self._scripts}
        unused = [
            f"{len(steps)} in {name}, starting with {_describe(steps[0])}"
            for name, steps in scripts.items()
            if steps
        ]
        if unused:
            raise ScriptError(f"Unused steps: {'; '.join(unused)}.")


class FunctionModel(BaseTestModel):
    """A model that asks a function for each reply.

    Args:
        function: Takes the `ModelRequest`, and returns a step as `ScriptedModel` takes them. It may
            be async; a sync one runs in a thread. An `assert` that fails in it reaches the test as
            a `ScriptError`. Any other exception is the model's own failure.

    Attributes:
        requests: Every `ModelRequest` that the model has had, oldest first.
        name: "function", under which the journal records its calls.
    """

    name = "function"

    def __init__(self, function: Callable[[ModelRequest], Step | Awaitable[Step]]) -> None:
        super().__init__()
        self._function = function

    async def _answer(self, request: ModelRequest) -> Outcome:
        if inspect.iscoroutinefunction(self._function):
            step = self._call(request)
        else:
            step = await self._call_in_thread(request)
        with _failing_the_test(request):
            if inspect.isawaitable(step):
                return outcome(await step)
            return outcome(step)

    def _call(self, request: ModelRequest) -> Step | Awaitable[Step]:
        with _failing_the_test(request):
            return self._function(request)

    async def _call_in_thread(self, request: ModelRequest) -> Step | Awaitable[Step]:
        # A thread of its own: calls that wait for one another would starve a shared pool.
        pool = ThreadPoolExecutor(1)
        future = pool.submit(copy_context().run, self._call, request)
        pool.shutdown(wait=False)
        return await asyncio.wrap_future(future)


def _queue(script: Any) -> deque[Outcome]:
    steps = script if isinstance(script, list | tuple) else [script]
    return deque(map(outcome, steps))


@contextmanager
def _failing_the_test(request: ModelRequest) -> Iterator[None]:
    """Turn a failed `assert`, or a spent iterator, into an error that no agent handles."""
    try:
        yield
    except ScriptError:
        raise
    except (AssertionError, StopIteration) as error:
        what = f"{type(error).__name__}: {error}"
        raise ScriptError(f"The model's function failed for {request.agent!r}. {what}") from error


def _tokens(message: AnyMessage) -> int:
    """Estimate a message's tokens: four characters a token, and a few for the framing."""
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    in_calls = sum(len(call.name) + len(call.arguments) for call in calls)
    characters = len(message.text) + in_calls
    return 4 + characters // 4


def _describe(step: Outcome) -> str:
    if isinstance(step, BaseException):
        return repr(step)
    if step.tool_calls:
        return f"call({step.tool_calls[0].name!r})"
    return f"say({step.text[:80]!r})"
