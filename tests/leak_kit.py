"""Searching all that a chat leaves behind for a card number, however it is written or encoded."""

import base64
import logging
import re
from contextlib import contextmanager
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from handoffgraph import instrument, uninstrument

CARD = "4539148803436467"
TYPED = "4539 1488 0343 6467"
MARK = "[card ending 6467]"

_HIDDEN_DIGITS = re.compile(rb"\D{0,6}".join(bytes([digit]) for digit in CARD[:12].encode()))


def has_card(data):
    """Whether the card's first twelve digits are in some bytes: plain, in base64 or in hex."""
    forms = [data]
    for run in re.findall(rb"[A-Za-z0-9+/]{20,}", data):
        forms += [base64.b64decode(run[skip:][: (len(run) - skip) // 4 * 4]) for skip in range(4)]
    for run in re.findall(rb"\\x((?:[0-9a-f]{2}){16,})", data):
        if has_card(bytes.fromhex(run.decode())):
            return True
    return any(_HIDDEN_DIGITS.search(form) for form in forms)


def sqlite_bytes(path):
    """The database's file, its write-ahead log and whatever else lies beside it."""
    files = sorted(Path(path).parent.glob(f"{Path(path).name}*"))
    assert any(file.name.endswith("-wal") for file in files)
    return b"".join(file.read_bytes() for file in files)


def request_bytes(model):
    messages = [message for request in model.requests for message in request.messages]
    urls = [part.url for message in messages for part in message.parts]
    return repr([model.requests, urls]).encode()


@contextmanager
def observed(caplog):
    """Yield a function that returns the bytes of every span, with content, and of every log."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(provider, content=True)

    def so_far():
        spans = "".join(span.to_json() for span in exporter.get_finished_spans())
        logs = caplog.text + repr([vars(record) for record in caplog.records])
        return {"spans": spans.encode(), "logs": logs.encode()}

    try:
        with caplog.at_level(logging.DEBUG):
            yield so_far
    finally:
        uninstrument()
