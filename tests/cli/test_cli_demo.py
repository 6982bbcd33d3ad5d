import json
import signal
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit


def test_the_demo_prints_a_link_that_opens_its_console(tmp_path):
    start = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from handoffgraph.cli import main; main(['demo', '--port', '0'])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", start], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert "not a real model" in child.stdout.readline()
            link = urlsplit(child.stdout.readline().split()[-1])
            bearer = {"Authorization": f"Bearer {link.fragment.removeprefix('token=')}"}
            connection = HTTPConnection(link.netloc, timeout=60)
            connection.request("GET", "/api/me", headers=bearer)
            me = json.load(connection.getresponse())
            connection.close()
            assert (me["role"], me["agent"]) == ("operator", "desk")
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 0
        finally:
            child.kill()
    assert list(tmp_path.iterdir()) == []
