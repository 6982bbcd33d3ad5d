"""`serve.py FOLDER COMMAND...` runs a command while llama.cpp serves the model in that folder.

The command finds the server in HANDOFFGRAPH_TEST_URL.
"""

import http.client
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_ready(server, port, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as health:
            health.request("GET", "/health")
            if health.getresponse().status == 200:
                return
        time.sleep(0.2)
    sys.exit(f"llama-server did not start. See {log}.")


def main(folder, command):
    port, log = free_port(), folder / "server.log"
    serving = [folder / "llama/bin/llama-server", "--model", folder / "granite.gguf", "--jinja"]
    serving += f"--host 127.0.0.1 --port {port} --temp 0 --ctx-size 8192 --parallel 1".split()
    with log.open("w") as output, subprocess.Popen(serving, stdout=output, stderr=output) as server:
        try:
            wait_until_ready(server, port, log)
            url = {"HANDOFFGRAPH_TEST_URL": f"http://127.0.0.1:{port}/v1"}
            return subprocess.call(command, env=os.environ | url)
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
