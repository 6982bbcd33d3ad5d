"""MCP tools against a local server whose every reply the test writes."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tool_kit import asking, graph_of, results

from handoffgraph import Agent, GraphDefinitionError, MCPServer
from handoffgraph.testing import ScriptedModel, call

JSON = "application/json"
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "shop", "version": "1"},
}


def listed(name="pay", **schema):
    return {"name": name, "inputSchema": {"type": "object", **schema}}


def said(*texts, **more):
    return {"result": {"content": [{"type": "text", "text": text} for text in texts], **more}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.reply_to(request)
        if isinstance(reply, dict):
            reply = 200, JSON, json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})
        status, content_type, body = reply
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def reply_to(self, request):
        if "id" not in request:
            return 202, JSON, ""
        match request["method"]:
            case "initialize":
                return {"result": HELLO}
            case "tools/list":
                return {"result": self.server.pages[request.get("params", {}).get("cursor")]}
            case "tools/call":
                self.server.calls.append(request["params"])
                return self.server.reply
        return {"error": {"code": -32601, "message": "Method not found"}}

    def log_message(self, *_):
        pass


@contextmanager
def serving(reply=None, *, tool=None, pages=None):
    """Yield a server that gives `reply` to each call, and the calls that reached it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.reply = reply or said("Paid.")
        http.pages = pages or {None: {"tools": [tool or listed()]}}
        http.calls = []
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with MCPServer(f"http://127.0.0.1:{http.server_port}") as server:
                yield server, http.calls
        finally:
            http.shutdown()


def ask(server, *calls):
    return results(graph_of(*server.tools()).invoke(asking(*calls)))


@pytest.mark.parametrize(
    "reply",
    [
        said("Paid \ud83d"),
        (200, JSON, '{"jsonrpc": "2.0", "id": 1, "result": {"cont'),
        (202, JSON, ""),
        (200, "text/html", "<p>OK</p>"),
        {"result": {"content": "Paid."}},
        *({"error": {"code": code, "message": "No."}} for code in (-32700, -32600, -32601, -32602)),
    ],
)
def test_a_call_that_was_sent_and_gave_no_result_is_not_repeated_unasked(reply):
    model = ScriptedModel(call("pay"), call("pay"), "Done.")
    with serving(reply) as (server, calls):
        assert Agent(model=model, tools=server.tools()).chat().send("Pay").status == "paused"
    assert len(calls) == 1


def test_a_result_that_strays_from_its_output_schema_is_still_a_result():
    strict = listed() | {"outputSchema": {"type": "object", "required": ["id"]}}
    with serving(tool=strict) as (server, _):
        assert ask(server, call("pay")) == ["Paid."]


def test_read_only_names_the_lookups():
    with serving(pages={None: {"tools": [listed("find"), listed("pay")]}}) as (server, _):
        assert [each.read_only for each in server.tools(read_only=["find"])] == [True, False]
        with pytest.raises(GraphDefinitionError, match="fnid"):
            server.tools(read_only=["fnid"])


FIRST_PAGE = {"tools": [listed("a")], "nextCursor": ""}


@pytest.mark.parametrize(
    ("second", "names"), [({"tools": [listed("b")]}, ["a", "b"]), (FIRST_PAGE, ["a"])]
)
def test_an_empty_cursor_is_followed_once(second, names):
    with serving(pages={None: FIRST_PAGE, "": second}) as (server, _):
        assert [each.name for each in server.tools()] == names


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Zoë", "Z0e"),
        (r"^(?<year>\d{4})$", "2026", "2026\n"),
        (r"^(?<id>\w+)\-\d$", "a-1", "a1"),
        (r"^(?P<year>\d{4})\Z", "2026", "2026Z"),
    ],
)
def test_patterns_are_ecmascript_or_else_python(pattern, good, bad):
    pytest.importorskip("regress")
    keys = {"patternProperties": {pattern: {"type": "integer"}}, "additionalProperties": False}
    fields = {"text": {"pattern": pattern}, "keys": keys, "again": {"$ref": "#"}}
    tool = listed(properties=fields, **{"$schema": "http://json-schema.org/draft-07/schema#"})
    wrong = [{"text": bad}, {"keys": {bad: 1}}, {"keys": {good: "1"}}, {"again": {"text": bad}}]
    with serving(tool=tool) as (server, calls):
        right = call("pay", text=good, keys={good: 1}, again={"text": good})
        assert ask(server, right) == ["Paid."]
        ask(server, *(call("pay", **arguments) for arguments in wrong))
    assert len(calls) == 1


def test_a_pattern_in_no_language_is_refused():
    pytest.importorskip("regress")
    broken = listed(properties={"text": {"pattern": "("}})
    with serving(tool=broken) as (server, _), pytest.raises(GraphDefinitionError, match="schema"):
        server.tools()


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        (["Found 1."], {"ids": ["A"]}, 'Found 1.\n{"ids": ["A"]}'),
        ([], {"ids": []}, '{"ids": []}'),
        (["Found 1.", '{"ids":["A"]}'], {"ids": ["A"]}, 'Found 1.\n{"ids":["A"]}'),
        (["Paid."], {"result": "Paid."}, "Paid."),
        (["5"], {"result": 5}, "5"),
        (["a", '{"id": 1}'], {"result": ["a", {"id": 1}]}, 'a\n{"id": 1}'),
    ],
)
def test_structured_content_is_shown_once(texts, data, expected):
    with serving(said(*texts, structuredContent=data)) as (server, _):
        assert ask(server, call("pay")) == [expected]
