"""A model behind OpenAI's API or a compatible one."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

from ....core import AIMessage
from ..common.retries import with_retries
from ..common.schemas import Json
from ..common.typed_output import OutputMode
from ..errors import MalformedReplyError, ModelConfigError, ModelError
from ..http import read_reply
from ..profiles import profile_for
from ..protocol import Attempt, ModelListener, ModelRequest, outgoing_request
from .chat_request import ChatWriter
from .endpoint import Endpoint
from .formats import Dialect, Writer
from .negotiation import Choices, Preferences
from .responses_request import ResponsesWriter
from .transport import post

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_APIS: dict[str, type[Writer]] = {"responses": ResponsesWriter, "chat": ChatWriter}
_RESERVED = {"model", "messages", "input", "tools", "stream", "n"}
_MAX_ERROR_TEXT = 1000


class OpenAIModel:
    """A model that speaks Responses to OpenAI, and Chat Completions to any other `base_url`.

    `settings` go into each request's body (`temperature=0`), and None leaves a field out.
    `timeout` is the longest silence, in seconds. `strict=False` never asks for strict schemas.
    `replay_reasoning=False` is for servers that send `reasoning_content` and refuse it back.
    A call streams when its tokens are heard, unless `stream` says. `output_mode` says how to ask
    for typed output, which by default depends on the provider.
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
        stream: bool | None = None,
        output_mode: OutputMode | None = None,
        strict: bool = True,
        replay_reasoning: bool = True,
        extra_headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        settings |= extra_body or {}
        _check_arguments(name, api, stream, output_mode)
        _check_settings(settings)
        if client is not None:
            _check_client(client, base_url, api_key)
        elif not isinstance(timeout, int | float) or not timeout > 0:
            raise ModelConfigError(f"timeout is a number of seconds above 0, not {timeout!r}.")
        self.name = name
        self._api = api
        self._max_retries = max_retries
        self._strict = strict
        self._replay_reasoning = replay_reasoning
        self._preferences = Preferences(settings, stream, output_mode)
        headers = dict(extra_headers or {})
        # Made for each call, so a model defined at import sees an environment loaded after it.
        self._endpoint = partial(Endpoint, base_url, api_key, client, headers, timeout)

    def __repr__(self) -> str:
        return f"OpenAIModel({self.name!r})"

    async def complete(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
        """Return one reply. Failures that may pass are retried, up to `max_retries` times."""
        endpoint = self._endpoint()
        api = self._api or ("responses" if endpoint.is_openai else "chat")
        profile = profile_for(endpoint.host, self.name, endpoint.is_azure_client)
        choices = Choices(self._preferences, request, profile, api, listener.hears)
        ask = partial(self._ask, endpoint, choices, listener)
        token = outgoing_request.set(request)
        try:
            return await with_retries(ask, self._max_retries, listener)
        finally:
            outgoing_request.reset(token)

    async def _ask(
        self, endpoint: Endpoint, choices: Choices, listener: ModelListener
    ) -> AIMessage:
        """When a choice of ours fails, ask at once in another form. That counts as no retry."""
        while True:
            try:
                reply = await self._attempt(endpoint, choices, listener)
            except ModelError as error:
                self._explain(error, endpoint)
                if not choices.change_after(error):
                    raise
                listener.retry(error)
            else:
                choices.remember()
                return reply

    async def _attempt(
        self, endpoint: Endpoint, choices: Choices, listener: ModelListener
    ) -> AIMessage:
        source = f"{choices.api}:{endpoint.address}:{self.name}"
        dialect = Dialect(source, choices.profile, self._strict, self._replay_reasoning)
        asking, settings = choices.make()
        if endpoint.is_openai:  # on Chat Completions, other servers may refuse this field
            settings = {"store": False, **settings}
        writer = _APIS[choices.api](asking, dialect)
        written = writer.body({**settings, "model": self.name})
        body = {key: value for key, value in written.items() if value is not None}

        attempt = Attempt(choices.profile.name, endpoint.host, endpoint.port, body["stream"])
        listener.attempt(attempt)
        reader = writer.reader(asking, dialect, body, attempt)
        try:
            async with await post(endpoint, writer.path, body) as response:
                return await read_reply(response, reader, listener)
        except ModelError as error:
            error.usage = reader.usage
            raise

    def _explain(self, error: ModelError, endpoint: Endpoint) -> None:
        """Make the error name this model, and keep the key out of it."""
        text = endpoint.redact(str(error))[:_MAX_ERROR_TEXT]
        advice = f" {endpoint.key_advice}" if error.status == 401 else ""
        error.args = (f"{self.name} at {endpoint.address}: {text}{advice}",)
        error.__context__ = None  # the HTTP client's error holds the same text, unredacted
        if isinstance(error, MalformedReplyError):
            error.complaint = endpoint.redact(error.complaint)[:_MAX_ERROR_TEXT]


def _check_arguments(name: str, api: str | None, stream: object, output_mode: object) -> None:
    if not isinstance(name, str) or not name:
        raise ModelConfigError("OpenAIModel needs the name of a model, as text.")
    if api is not None and api not in _APIS:
        raise ModelConfigError(f"api is 'responses' or 'chat', not {api!r}.")
    if not isinstance(stream, bool | None):
        raise ModelConfigError(f"stream is True, False or None, not {stream!r}.")
    if output_mode not in (None, *get_args(OutputMode)):
        raise ModelConfigError(f"output_mode is 'native', 'tool' or 'prompt', not {output_mode!r}.")


def _check_settings(settings: Json) -> None:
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
