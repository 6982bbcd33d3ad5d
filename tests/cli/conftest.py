import io
import json
import sys

import pytest

from handoffgraph.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HANDOFFGRAPH_DB", "desk.db")
    for name in ("HANDOFFGRAPH_AUDIT_KEY", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments, typed="", fails=False, parse=True):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as exit:
            main(arguments)
        out, err = capsys.readouterr()
        assert bool(exit.value.code) == fails, err
        if fails:
            assert err.count("\n") == 1, err
            return err
        return json.loads(out) if parse and "--json" in arguments else out

    yield run
    sys.modules.pop("app", None)
