"""A Chat Completions server on loopback. It answers with a digest of the messages that it got."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def digest(pairs):
    return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        pairs = [(message["role"], message["content"]) for message in request["messages"]]
        stream = request.get("stream")
        message = {"role": "assistant", "content": digest(pairs)}
        choice = {"index": 0, "finish_reason": "stop", "delta" if stream else "message": message}
        reply = json.dumps({"id": "1", "model": "fake", "created": 0, "choices": [choice]})
        body = (f"data: {reply}\n\ndata: [DONE]\n\n" if stream else reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """Keep the report clean."""


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
