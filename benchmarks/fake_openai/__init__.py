"""A server on loopback that plays the standard turn's model, over both of OpenAI's APIs."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit


@contextmanager
def running():
    """Starts the server in a process of its own, and gives its base URL."""
    command = [sys.executable, "-m", "fake_openai.server"]
    folder = Path(__file__).resolve().parents[1]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=folder) as process:
        port = int(process.stdout.readline())
        yield f"http://127.0.0.1:{port}/v1"


def reset(url, gap=0.0, together=1):
    """Returns what the server has tallied since the last reset, and sets its pace from now on.

    `gap` is the seconds between a stream's writes. The supervisor's streamed answers are held
    until `together` of them are asked for, so that they all run at the same time.
    """
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST", "/reset", json.dumps({"gap": gap, "together": together}))
        return json.load(connection.getresponse())
