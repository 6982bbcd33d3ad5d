"""Models that answer from a script or a function."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import itertools
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..agents.models import ModelListener, ModelRequest
from ..core import AIMessage, AnyMessage, Usage
from .request_checks import check_request
from .steps import ScriptError, Step, outcome

_WORD = re.compile(r"\S+\s*|\s+")


class Retakes:
    """The replies given before a simulated crash. Asked the same again, a model says the same."""

    def __init__(self) -> None:
        self._given: dict[Any, list[Any]] = {}
        self._rewound = False

    def rewind(self) -> None:
        self._rewound = True

    async def reply(self, request: ModelRequest, make: Callable[..., Awaitable[Any]]) -> Any:
        said = tuple((each.role, each.content) for each in request.messages)
        given = self._given.setdefault((request.agent, said), [])
        if self._rewound:
            return given.pop() if given else await make(request)
        given.append(reply := await make(request))
        return reply


retakes: contextvars.ContextVar[Retakes | None] = contextvars.ContextVar("retakes", default=None)


class _TestModel:
    """Checks and records each request, and streams the answer a word at a time."""

    def __init__(self) -> None:
        self.requests: list[ModelRequest] = []
        self._failures: list[ScriptError] = []
        self._call_numbers = itertools.count(1)

    async def _answer(self, request: ModelRequest) -> AIMessage | BaseException:
        raise NotImplementedError

    async def complete(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
        request = replace(request, messages=list(request.messages))
        self.requests.append(request)
        try:
            check_request(request)
            again = retakes.get()
            reply: AIMessage | BaseException = await (
                again.reply(request, self._answer) if again else self._answer(request)
            )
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
        usage = reply.usage or Usage(sum(map(_tokens, request.messages)), _tokens(reply))
        return replace(reply, tool_calls=calls, usage=usage)

    def assert_done(self) -> None:
        """Fail if this model failed, even where the code under test caught the error."""
        if self._failures:
            raise self._failures[0]


class ScriptedModel(_TestModel):
    """Gives its steps in order. A keyword is the script of the agent with that name.

    Agents with no script of their own share the positional one.
    """

    name = "scripted"

    def __init__(self, /, *steps: Step, **scripts: Sequence[Step] | Step) -> None:
        super().__init__()
        self._shared = _queue(steps)
        self._scripts = {agent: _queue(script) for agent, script in scripts.items()}

    async def _answer(self, request: ModelRequest) -> AIMessage | BaseException:
        try:
            return self._scripts.get(request.agent, self._shared).popleft()
        except IndexError:
            last = request.messages[-1]
            named = f" There are scripts for {', '.join(self._scripts)}." if self._scripts else ""
            raise ScriptError(
                f"The script has no step left for {request.agent!r}, whose request ends with "
                f"the {last.role} message {last.text[:200]!r}.{named}"
            ) from None

    def assert_done(self) -> None:
        """Fail if a step is unused, or if this model failed."""
        super().assert_done()
        scripts = {"the script": self._shared, **self._scripts}
        unused = [
            f"{len(steps)} in {name}, starting with {_describe(steps[0])}"
            for name, steps in scripts.items()
            if steps
        ]
        if unused:
            raise ScriptError(f"Unused steps: {'; '.join(unused)}.")


class FunctionModel(_TestModel):
    """Answers each request with the step that `function(request)` returns, sync or async."""

    name = "function"

    def __init__(self, function: Callable[[ModelRequest], Step | Awaitable[Step]]) -> None:
        super().__init__()
        self._function = function

    async def _answer(self, request: ModelRequest) -> AIMessage | BaseException:
        if inspect.iscoroutinefunction(self._function):
            step = self._call(request)
        else:
            step = await self._call_in_thread(request)
        with _failing_the_test(request):
            return outcome(await step if inspect.isawaitable(step) else step)

    def _call(self, request: ModelRequest) -> Step | Awaitable[Step]:
        with _failing_the_test(request):
            return self._function(request)

    async def _call_in_thread(self, request: ModelRequest) -> Step | Awaitable[Step]:
        # A thread of its own: calls that wait for one another would starve a shared pool.
        pool = ThreadPoolExecutor(1)
        future = pool.submit(contextvars.copy_context().run, self._call, request)
        pool.shutdown(wait=False)
        return await asyncio.wrap_future(future)


def _queue(script: Any) -> deque[AIMessage | BaseException]:
    return deque(map(outcome, script if isinstance(script, list | tuple) else [script]))


@contextmanager
def _failing_the_test(request: ModelRequest) -> Iterator[None]:
    try:
        yield
    except ScriptError:
        raise
    except (AssertionError, StopIteration) as error:
        what = f"{type(error).__name__}: {error}"
        raise ScriptError(f"The model's function failed for {request.agent!r}. {what}") from error


def _tokens(message: AnyMessage) -> int:
    """About what a tokenizer counts: four characters a token, and a few for the framing."""
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return 4 + (len(message.text) + sum(len(c.name) + len(c.arguments) for c in calls)) // 4


def _describe(step: AIMessage | BaseException) -> str:
    if isinstance(step, BaseException):
        return repr(step)
    return f"call({step.tool_calls[0].name!r})" if step.tool_calls else f"say({step.text[:80]!r})"
