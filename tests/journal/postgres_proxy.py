"""A proxy on loopback before the test's PostgreSQL server."""

import select
import socket
import threading
from contextlib import suppress


class Proxy:
    """Counts round trips, and cuts the connection at the commit numbered `cut_at`.

    With `took_effect` the server's answer to that commit is lost, and otherwise the request.
    """

    def __init__(self, postgres):
        self._postgres = postgres
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.cut_at, self.took_effect = 0, False
        self.round_trips = 0
        """How often the server has begun to answer a client."""

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)

    def new_database(self):
        """The URL of an empty database, through the proxy."""
        port = self._listener.getsockname()[1]
        url = self._postgres.new_database().replace(f":{self._postgres.port}/", f":{port}/")
        return url + "?sslmode=disable"

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        server = socket.create_connection(("127.0.0.1", self._postgres.port))
        with client, server, suppress(OSError):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            previous = None
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(65536)
                if source is (server if self.took_effect else client) and b"COMMIT\0" in data:
                    self.cut_at -= 1
                    if self.cut_at == 0:
                        return
                if not data:
                    return
                if source is server and previous is client:
                    self.round_trips += 1
                previous = source
                (server if source is client else client).sendall(data)
