"""Reads a reply's body, as server-sent events or as one JSON document."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ....core import AIMessage
from ..base import ModelError, ModelListener, ModelUnavailableError
from ..failures import provider_error
from ..schemas import Json
from ..wire import Piece, Reader
from .connections import Response

MAX_REPLY_BYTES = 128 << 20

_LINGER_SECONDS = 0.1
_WRONG_SHAPE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


async def read_reply(response: Response, reader: Reader, listener: ModelListener) -> AIMessage:
    """Return the reply, and tell `listener` its text as that arrives."""
    body = _Body(response)
    if not 200 <= response.status < 300:
        text = (await body.rest()).decode(errors="replace")
        raise provider_error(text, response.status, response.headers)
    if await _is_stream(response, body):
        await _read_events(body, reader, listener)
    else:
        _take(await body.rest(), reader.take_whole, listener)
    try:
        return reader.reply()
    except _WRONG_SHAPE as error:
        raise _wrong_shape(error) from None


class _Body:
    """A reply's bytes, up to the limit."""

    def __init__(self, response: Response) -> None:
        self._read = response.read
        self._room = MAX_REPLY_BYTES
        self._peeked = b""

    async def read(self) -> bytes:
        chunk = self._peeked or await self._read()
        self._peeked = b""
        self._room -= len(chunk)
        if self._room < 0:
            raise ModelError(f"The reply is longer than {MAX_REPLY_BYTES >> 20} MiB.")
        return chunk

    async def peek(self) -> bytes:
        """Return the first bytes that are not blank, and leave them to be read."""
        while chunk := await self.read():
            if chunk.strip():
                self._peeked = chunk
                break
        return chunk.lstrip()

    async def rest(self) -> bytes:
        chunks = []
        while chunk := await self.read():
            chunks.append(chunk)
        return b"".join(chunks)


async def _is_stream(response: Response, body: _Body) -> bool:
    content_type = response.headers.get("content-type", "").lower()
    if "event-stream" in content_type:
        return True
    # Hand-made servers and mocks often name no type, or the wrong one.
    start = await body.peek()
    if start.startswith(b"<"):
        raise ModelError("The server sent a web page, not a model's reply. Check base_url.")
    return not start.startswith(b"{")


async def _read_events(body: _Body, reader: Reader, listener: ModelListener) -> None:
    events = _Events()
    while True:
        chunk = await body.read()
        for data in events.split(chunk or b"\n\n"):
            if data == b"[DONE]":
                reader.ended = True
            elif data:
                _take(data, reader.take_event, listener)
            if reader.ended:
                return await _linger(body)
        if not chunk:
            return


async def _linger(body: _Body) -> None:
    """Wait a moment for the body's end, without which its connection cannot be used again."""
    with suppress(TimeoutError, ModelError):
        async with asyncio.timeout(_LINGER_SECONDS):
            await body.rest()


class _Events:
    """Splits a stream into the data of its events."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []

    def split(self, chunk: bytes) -> list[bytes]:
        *lines, unfinished = chunk.split(b"\n")
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line = []
        if unfinished:
            self._line.append(unfinished)
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif self._data and line in (b"", b"\r"):
                events.append(b"\n".join(self._data).strip())
                self._data = []
        return events


def _take(data: bytes, take: Callable[[Json], Sequence[Piece]], listener: ModelListener) -> None:
    document = _decode(data)
    try:
        pieces = take(document)
    except _WRONG_SHAPE as error:
        raise _wrong_shape(error) from None
    for kind, text in pieces:
        if kind == "text":
            listener.text(text)
        else:
            listener.reasoning(text)


def _decode(data: bytes) -> Any:
    try:
        return from_json(data, cache_strings="keys")
    except ValueError:
        # A token may be half of a surrogate pair, which only the slower parser takes.
        with suppress(ValueError, RecursionError):
            return json.loads(data)
    raise ModelUnavailableError("The reply held broken JSON.")


def _wrong_shape(error: Exception) -> ModelError:
    return ModelError(f"The reply is not in the API's format: {error!r}")
