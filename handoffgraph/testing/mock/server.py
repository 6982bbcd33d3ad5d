"""Serves a model over OpenAI's two HTTP APIs, inside this process."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar

from ...agents.models import (
    Model,
    ModelError,
    ModelListener,
    ModelUnavailableError,
    outgoing_request,
)
from . import chat_completions, responses

if TYPE_CHECKING:
    import httpx

M = TypeVar("M", bound=Model)

# respx asks its oldest router first, so with nested mocks that router serves the newest model.
_serving: list[Model] = []


@contextmanager
def mock_openai(model: M) -> Iterator[M]:
    """Answer every `OpenAIModel` in this process from `model`, for the length of a `with` block.

    Requests are written and replies are read as in production, over either API and whatever the
    `base_url`, but nothing leaves the process. Other HTTP requests pass through. If
    `OPENAI_API_KEY` is not set, it has a dummy value meanwhile. Of nested mocks, the innermost
    answers.

    Args:
        model: Usually a test model. It gets the agent's request as it would without HTTP. If it
            raises a plain `ModelError` or a `ModelUnavailableError` with a `status`, such as
            `ModelError("Slow down", status=429)`, the response has that HTTP status.

    Yields:
        The same `model`.

    Raises:
        ImportError: The extra `testing` is not installed.
    """
    try:
        import pytest_httpx2  # noqa: F401  (teaches respx the HTTP library that openai uses)
        import respx
    except ImportError as error:
        raise ImportError("mock_openai needs the extra `testing` of handoffgraph.") from error
    from unittest.mock import patch

    router = respx.mock(using="httpcore2", assert_all_called=False)
    router.post(path__regex=r"/(chat/completions|responses)$").mock(side_effect=_serve)
    router.route().pass_through()
    with ExitStack() as stack:
        if not os.environ.get("OPENAI_API_KEY"):
            stack.enter_context(patch.dict(os.environ, OPENAI_API_KEY="mock-openai-key"))
        _serving.append(model)
        stack.callback(_serving.remove, model)
        stack.enter_context(router)
        yield model


def is_serving() -> bool:
    """Return whether a `mock_openai` block is open."""
    return bool(_serving)


class _TextCollector(ModelListener):
    """Keeps the pieces of a reply's text, so that the mock can stream the same ones."""

    def __init__(self) -> None:
        self.heard: list[str] = []

    def text(self, text: str) -> None:
        self.heard.append(text)


async def _serve(http: httpx.Request) -> httpx.Response:
    """Answer one HTTP request from the innermost mock's model."""
    import httpx

    body = json.loads(http.content)
    api = responses if http.url.path.endswith("/responses") else chat_completions
    # The wire does not say who asks, nor who wrote each message, and a script may need to know.
    request = outgoing_request.get()
    if request is None:
        request = api.parse(body)
    collector = _TextCollector()
    try:
        reply = await _serving[-1].complete(request, collector)
    except ModelError as error:
        if error.status is None or type(error) not in (ModelError, ModelUnavailableError):
            raise
        failure = {"error": {"message": str(error)}}
        return httpx.Response(error.status, json=failure, headers={"retry-after-ms": "0"})
    if not body.get("stream"):
        whole = json.dumps(api.whole(body, reply))
        return httpx.Response(200, text=whole, headers={"content-type": "application/json"})
    words = collector.heard
    if "".join(words) != reply.text:
        words = [reply.text]
    events = "".join(api.stream(body, reply, words))
    return httpx.Response(200, text=events, headers={"content-type": "text/event-stream"})
