"""A model behind OpenAI's API or a compatible one, and its retries."""

from __future__ import annotations

import asyncio
import inspect
import json
import random
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from ...core import AIMessage
from .base import ModelConfigError, ModelError, ModelListener, ModelRequest, ModelUnavailableError
from .chat_completions import ChatExchange
from .endpoint import Endpoint
from .responses import ResponsesExchange
from .schemas import Json
from .wire import Dialect, Exchange

if TYPE_CHECKING:
    from openai import AsyncOpenAI
    from tenacity import RetryCallState

sending: ContextVar[ModelRequest | None] = ContextVar("sending", default=None)
"""The request on its way out. `mock_openai` reads who asks from here, as the wire does not say."""

_APIS: dict[str, type[Exchange]] = {"responses": ResponsesExchange, "chat": ChatExchange}
_RESERVED = {"model", "messages", "input", "tools", "stream", "n"}
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")
_MAX_RETRY_AFTER = 60.0
_MAX_ERROR_TEXT = 1000


class OpenAIModel:
    """A model that speaks Responses to OpenAI, and Chat Completions to any other `base_url`.

    `settings` go into each request's body (`temperature=0`), and None leaves a field out.
    `timeout` is the longest silence, in seconds. `strict=False` never asks for strict schemas.
    `replay_reasoning=False` is for servers that send `reasoning_content` and refuse it back.
    """

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        api: Literal["responses", "chat"] | None = None,
        client: AsyncOpenAI | None = None,
        *,
        max_retries: int = 3,
        timeout: float = 300.0,
        strict: bool = True,
        replay_reasoning: bool = True,
        extra_headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        self._settings = {**settings, **(extra_body or {})}
        _check_arguments(name, api, self._settings)
        if client is not None:
            _check_client(client, base_url, api_key)
        self.name = name
        self._api = api
        self._max_retries = max_retries
        self._strict, self._replay_reasoning = strict, replay_reasoning
        headers = dict(extra_headers or {})
        # Made for each call, so a model defined at import sees an environment loaded after it.
        self._endpoint = partial(Endpoint, base_url, api_key, client, headers, timeout)

    def __repr__(self) -> str:
        return f"OpenAIModel({self.name!r})"

    async def complete(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
        """Stream one reply. Failures that may pass are retried, up to `max_retries` times."""
        import tenacity

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(ModelUnavailableError),
            stop=tenacity.stop_after_attempt(self._max_retries + 1),
            wait=_pause,
            sleep=asyncio.sleep,
            before_sleep=lambda state: listener.retry(_failure(state)),
            reraise=True,
        )
        token = sending.set(request)
        try:
            return await retrying(self._attempt, request, listener)
        finally:
            sending.reset(token)

    async def _attempt(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
        endpoint = self._endpoint()
        api = self._api or ("responses" if endpoint.is_openai else "chat")
        source = f"{api}:{endpoint.address}:{self.name}"
        dialect = Dialect(source, self._strict, self._replay_reasoning, "gemini" in self.name)
        exchange = _APIS[api](request, dialect)
        body = self._body(exchange, request, endpoint)
        with self._explaining(endpoint):
            async with aclosing(endpoint.events(exchange.path, body)) as events:
                async for event in events:
                    with _parsing():
                        pieces = list(exchange.feed(event))
                    for kind, text in pieces:
                        (listener.text if kind == "text" else listener.reasoning)(text)
            with _parsing():
                return exchange.reply()

    def _body(self, exchange: Exchange, request: ModelRequest, endpoint: Endpoint) -> Json:
        # On Chat Completions `store` is OpenAI's own field, which other servers may refuse.
        settings = {"store": False, **self._settings} if endpoint.is_openai else self._settings
        unused = () if request.tools else _NEED_TOOLS
        body = exchange.body({**settings, "model": self.name, "stream": True})
        return {
            key: value for key, value in body.items() if value is not None and key not in unused
        }

    @contextmanager
    def _explaining(self, endpoint: Endpoint) -> Iterator[None]:
        """Make each error name this model, and keep the key out of it."""
        try:
            yield
        except ModelError as error:
            text = endpoint.redact(str(error))[:_MAX_ERROR_TEXT]
            advice = f" {endpoint.key_advice}" if error.status == 401 else ""
            error.args = (f"{self.name} at {endpoint.address}: {text}{advice}",)
            error.__context__ = None  # the SDK's error holds the same text, unredacted
            raise


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"The reply is not in the API's format: {error!r}") from None


def _failure(state: RetryCallState) -> ModelUnavailableError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, ModelUnavailableError)
    return error


def _pause(state: RetryCallState) -> float:
    asked = _failure(state).retry_after
    if asked is not None and asked >= 0:
        return min(asked, _MAX_RETRY_AFTER)
    return min(0.25 * 2.0**state.attempt_number, 8.0) * random.uniform(0.75, 1.0)


def _check_arguments(name: str, api: str | None, settings: Json) -> None:
    if not isinstance(name, str) or not name:
        raise ModelConfigError("OpenAIModel needs the name of a model, as text.")
    if api is not None and api not in _APIS:
        raise ModelConfigError(f"api is 'responses' or 'chat', not {api!r}.")
    if reserved := sorted(_RESERVED & settings.keys()):
        raise ModelConfigError(f"OpenAIModel sets {', '.join(reserved)} itself. Leave that out.")
    for key, value in settings.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise ModelConfigError(
                f"The setting {key!r} goes into the request's body, so it must be JSON. "
                "For options of the SDK, pass client=AsyncOpenAI(...)."
            ) from None


def _check_client(client: object, base_url: str | None, api_key: str | None) -> None:
    if not inspect.iscoroutinefunction(getattr(client, "post", None)):
        raise ModelConfigError(
            f"client must be an openai.AsyncOpenAI, not {type(client).__name__}. "
            "It serves the sync API too."
        )
    if base_url is not None or api_key is not None:
        raise ModelConfigError("With client=, set base_url and api_key on the client.")
