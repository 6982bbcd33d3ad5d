"""Counts round trips to a server on loopback, by passing a client's bytes on to it."""

import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    """Use it with `with`, and connect to its `url` in place of the server's.

    A round trip begins whenever a client sends after the server has spoken, on any connection.
    """

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.server_port = urlsplit(url).port
        self.url = url.replace(f":{self.server_port}/", f":{self.server_address[1]}/")
        self.round_trips = 0
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def count(self):
        with self._lock:
            self.round_trips += 1


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with socket.create_connection(("127.0.0.1", self.server.server_port)) as server:
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            last_sender = server
            while True:
                sender = select.select([client, server], [], [])[0][0]
                data = sender.recv(2**16)
                if not data:
                    return
                if sender is client and last_sender is server:
                    self.server.count()
                last_sender = sender
                other[sender].sendall(data)
