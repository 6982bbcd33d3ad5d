"""HTTP/1.1 with keep-alive on a bare protocol, which is cheap enough for 20,000 writes a second.

It prints its port, and serves until its standard input closes. asyncio sets TCP_NODELAY itself.
"""

import asyncio
import gc
import json
import re
import sys
from collections import Counter

import tokens
from pydantic_core import to_json

from . import chat, moves, responses
from .pacing import Gate, Stream

APIS = {"/v1/chat/completions": chat, "/v1/responses": responses}
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n"
    b"Transfer-Encoding: chunked\r\nConnection: keep-alive\r\n\r\n"
)


class Batch:
    """The model calls between two resets: it answers them, and keeps their tally."""

    def __init__(self, gap=0.0, together=1):
        self.gap = gap
        self.gate = Gate(together)
        self.requests = Counter()
        self.streamed = Counter()
        self.answers = []
        self.answer_streams = []
        self.stored = {}

    def reply(self, transport, api, request):
        earlier = self.stored.get(request.get("previous_response_id"), [])
        results = earlier + api.results(request)
        move = moves.choose(api.tools(request), results)
        reply_id = moves.new_id(api.ID_PREFIX)
        if request.get("store", True):
            self.stored[reply_id] = results
        if move.ends_turn:
            self.answers.append(move)

        self.requests[move.agent] += 1
        if not request.get("stream"):
            transport.write(_json_reply("200 OK", api.body(request, move, reply_id)))
            return

        self.streamed[move.agent] += 1
        stream = Stream(transport, api.stream(request, move, reply_id), self.gap)
        stream.open(STREAM_HEAD)
        if move.ends_turn:
            self.answer_streams.append(stream)
            self.gate.add(stream)
        else:
            stream.start()

    def tally(self):
        """`pace` is the tokens a second of the slowest streamed answer."""
        seconds = [stream.ended - stream.began for stream in self.answer_streams]
        return {
            "requests": self.requests,
            "streamed": self.streamed,
            "answers": ["".join(move.drawn) for move in self.answers],
            "together": self.gate.together,
            "pace": tokens.PER_ANSWER / max(seconds) if seconds else None,
        }


class Server:
    def __init__(self):
        self.batch = Batch()

    def handle(self, transport, path, request):
        if path == "/reset":
            tally = self.batch.tally()
            self.batch = Batch(**request)
            gc.collect()
            transport.write(_json_reply("200 OK", tally))
            return
        try:
            self.batch.reply(transport, APIS[path], request)
        except (moves.WrongRequestError, KeyError) as error:
            self.batch.requests[f"refused: {error!r}"] += 1
            transport.write(_json_reply("400 Bad Request", {"error": {"message": repr(error)}}))


class Connection(asyncio.Protocol):
    def __init__(self, server):
        self.server = server
        self.received = b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        head, blank_line, body = self.received.partition(b"\r\n\r\n")
        if not blank_line or len(body) < int(CONTENT_LENGTH.search(head)[1]):
            return
        self.received = b""
        path = head.split(maxsplit=2)[1].decode()
        self.server.handle(self.transport, path, json.loads(body))


def _json_reply(status, value):
    body = to_json(value)
    head = (
        f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nConnection: keep-alive\r\n\r\n"
    )
    return head.encode() + body


async def main():
    gc.disable()  # A collection would stall every stream, so each reset makes one instead.
    server = Server()
    loop = asyncio.get_running_loop()
    listener = await loop.create_server(lambda: Connection(server), "127.0.0.1", 0, backlog=1024)
    print(listener.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    listener.close()


if __name__ == "__main__":
    asyncio.run(main())
