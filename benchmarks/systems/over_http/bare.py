"""The floor: asyncio streams and `json`, with no validation, no retries and no record."""

import asyncio
import json
from contextlib import asynccontextmanager, closing
from urllib.parse import urlsplit

from script import DESK, WORKER

from . import MODEL


class Chat:
    """Chat Completions. `read` returns a reply's text or arguments, and its call's id if any."""

    path = "/chat/completions"

    def request(self, messages, tool):
        return {"messages": messages, "tools": [{"type": "function", "function": {"name": tool}}]}

    def read(self, body):
        return self._content(body["choices"][0]["message"])

    def read_event(self, event):
        return self._content(event["choices"][0]["delta"])

    def _content(self, message):
        if "tool_calls" in message:
            call = message["tool_calls"][0]
            return call["function"]["arguments"], call.get("id")
        return message.get("content", ""), None

    def exchange(self, call_id, function, result):
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]


class Responses:
    """The same for Responses."""

    path = "/responses"

    def request(self, messages, tool):
        return {"input": messages, "tools": [{"type": "function", "name": tool}]}

    def read(self, body):
        item = body["output"][0]
        if item["type"] == "function_call":
            return item["arguments"], item["call_id"]
        return item["content"][0]["text"], None

    def read_event(self, event):
        if event["type"] == "response.output_item.added":
            return "", event["item"].get("call_id")
        return event.get("delta", ""), None

    def exchange(self, call_id, function, result):
        return [
            {"type": "function_call", "call_id": call_id, **function},
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]


class Client:
    """Posts to one API, over as many kept connections as are needed at once."""

    def __init__(self, url, api):
        self.url = urlsplit(url + api.path)
        self.api = api
        self.idle = []

    async def post(self, request, hear):
        if self.idle:
            reader, writer = self.idle.pop()
        else:
            reader, writer = await asyncio.open_connection(self.url.hostname, self.url.port)
        body = json.dumps({**request, "model": MODEL, "stream": bool(hear)})
        start = f"POST {self.url.path} HTTP/1.1\r\nHost: {self.url.netloc}\r\n"
        writer.write(f"{start}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), f"The server refused: {await reader.read(500)}"
        if hear:
            reply = await self._read_stream(reader, hear)
        else:
            length = int(head.partition(b"Content-Length:")[2].split()[0])
            reply = self.api.read(json.loads(await reader.readexactly(length)))
        self.idle.append((reader, writer))
        return reply

    async def _read_stream(self, reader, hear):
        """It relies on the server's sending one event in each chunk."""
        pieces = []
        call_id = None
        while size := int(await reader.readline(), 16):
            data = (await reader.readexactly(size + 2)).partition(b"data: ")[2]
            if data.startswith(b"[DONE]"):
                continue
            piece, new_call_id = self.api.read_event(json.loads(data))
            call_id = call_id or new_call_id
            pieces.append(piece)
            if piece and not call_id:
                hear(piece)
        await reader.readline()
        return "".join(pieces), call_id

    def close(self):
        for _, writer in self.idle:
            writer.close()


class Team:
    def __init__(self, client, script):
        self.client = client
        self.script = script

    async def asend(self, text):
        return await self._run(DESK, text, self.ask_worker)

    async def astream(self, text, hear):
        await self._run(DESK, text, self.ask_worker, hear)

    async def ask_worker(self, task):
        return await self._run(WORKER, task, self.look)

    async def look(self, page):
        return self.script.look(page)

    async def _run(self, instructions, text, tool, hear=None):
        api = self.client.api
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        while True:
            content, call_id = await self.client.post(api.request(messages, tool.__name__), hear)
            if not call_id:
                return content
            result = await tool(**json.loads(content))
            messages += api.exchange(call_id, {"name": tool.__name__, "arguments": content}, result)


@asynccontextmanager
async def team(url, api, script):
    with closing(Client(url, Chat() if api == "chat" else Responses())) as client:
        yield Team(client, script)
