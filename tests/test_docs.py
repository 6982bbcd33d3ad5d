"""Every Python block in the manual runs, and prints what its page says that it prints.

The blocks of one page share a namespace. A block's output is the `text` block with the title
"Output" that follows it, with nothing but blank lines between the two.

A block with a file's name as its title is a program that the reader saves under that name. The
page's commands that run it are run too, each in a process of its own.
"""

import io
import re
import runpy
import subprocess
import sys
import types
from pathlib import Path

import pytest

from handoffgraph.testing import ScriptedModel, call, mock_openai, say

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r'\n+```text title="Output"\n(.*?)^```', re.MULTILINE | re.DOTALL)
PROGRAM = re.compile(r'^```python title="(\w+\.py)"\n(.*?)^```', re.MULTILINE | re.DOTALL)
COMMANDS = re.compile(r"^```sh\n((?:python .*\n)+)```", re.MULTILINE)


@pytest.fixture(autouse=True)
def in_an_empty_folder_with_no_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


def with_code(page):
    return BLOCK.search(page.read_text("utf-8"))


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", list(filter(with_code, PAGES)), ids=name_of)
def test_the_samples_run(page, monkeypatch, capsys):
    module = types.ModuleType("sample")
    monkeypatch.setitem(sys.modules, "sample", module)
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so a failure names the page's line
        exec(compile(padding + block[1], str(page), "exec"), vars(module))
        printed = capsys.readouterr().out
        shown = OUTPUT.match(text, block.end())
        if shown:
            assert printed == shown[1], f"the block at {name_of(page)}:{len(padding)}"


def save_program(text):
    [(name, source)] = PROGRAM.findall(text)
    Path(name).write_text(source, "utf-8")
    return name


def run_command(line):
    _python, *arguments = line.split()
    return subprocess.check_output([sys.executable, *arguments], text=True)


def test_the_tutorials_approval_survives_a_restart():
    text = (ROOT / "docs/tutorial/4-approvals.md").read_text("utf-8")
    save_program(text)
    blocks = list(COMMANDS.finditer(text))
    assert len(blocks) == text.count("```sh") > 0
    for block in blocks:
        printed = "".join(map(run_command, block[1].splitlines()))
        assert printed == OUTPUT.match(text, block.end())[1], block[1]


@pytest.mark.parametrize(("typed", "payments"), [("y", 1), ("n", 0)])
def test_the_tutorials_openai_desk_pays_only_if_allowed(typed, payments, monkeypatch, capsys):
    program = save_program((ROOT / "docs/tutorial/5-a-real-model.md").read_text("utf-8"))
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    model = ScriptedModel(
        desk=[call("transfer_to_refunds", reason="A refund.")],
        refunds=[call("refund", order_id="17"), say("That is all.")],
    )
    with mock_openai(model):
        runpy.run_path(program)
    model.assert_done()
    printed = capsys.readouterr().out
    assert printed.startswith("Allow refund with {'order_id': '17'}?")
    assert printed.count("[bank] paid 4500 cents for order 17") == payments
    assert printed.endswith("refunds: That is all.\n")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
