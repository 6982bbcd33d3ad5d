"""mypy and pyright catch each planted mistake, and find none in a right file or in the manual."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from test_docs import BLOCK, PAGES, ROOT, name_of, with_code

from handoffgraph import Agent
from handoffgraph.agents.keywords import Keywords

pytestmark = pytest.mark.timeout(600)  # mypy's first run reads every library
SAMPLES = Path(__file__).parent / "samples"
MYPY_CONFIG = Path(__file__).parent / "mypy.ini"


def run_module(folder, *arguments):
    variables = os.environ | {"PYTHONPATH": str(ROOT)}  # so it is checked as an installed library
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    return done.stdout


def mypy(folder):
    """Return each error's file, line and message."""
    options = ["--config-file", MYPY_CONFIG, "--cache-dir", folder.parent / "mypy_cache"]
    printed = run_module(folder, "mypy", "--output=json", *options, ".")
    found = [json.loads(line) for line in printed.splitlines() if line]
    errors = [each for each in found if each["severity"] == "error"]
    return [(Path(each["file"]).name, each["line"], each["message"]) for each in errors]


def pyright(folder):
    """Do the same, in its default mode. With --outputjson it looks for no update."""
    options = ["--outputjson", "--pythonpath", sys.executable]
    printed = run_module(folder, "pyright", *options)
    report = json.loads(printed)
    assert report["summary"]["filesAnalyzed"] == len(list(folder.rglob("*.py")))
    errors = [each for each in report["generalDiagnostics"] if each["severity"] == "error"]
    return [
        (Path(each["file"]).name, each["range"]["start"]["line"] + 1, each["message"])
        for each in errors
    ]


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_each_planted_mistake_is_caught_and_nothing_else(checker, tmp_path):
    for sample in SAMPLES.glob("*.py"):
        shutil.copy(sample, tmp_path)
    lines = (SAMPLES / "wrong.py").read_text("utf-8").splitlines()
    planted = {("wrong.py", n) for n, line in enumerate(lines, 1) if "  # wrong: " in line}
    errors = checker(tmp_path)
    assert [error for error in errors if error[:2] not in planted] == []
    assert {error[:2] for error in errors} == planted != set()


def test_the_right_file_runs():
    assert runpy.run_path(str(SAMPLES / "right.py"))["reply"].output.eligible


def as_module(page):
    """Return a page's Python blocks as one module, in which each line keeps its number."""
    text = page.read_text("utf-8")
    source = ""
    for block in BLOCK.finditer(text):
        source += "\n" * (text.count("\n", 0, block.start(1)) - source.count("\n")) + block[1]
    return source


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_the_manuals_samples_check_clean(checker, tmp_path):
    pages = {f"page_{n}.py": page for n, page in enumerate(filter(with_code, PAGES))}
    (tmp_path / "manual").mkdir()
    (tmp_path / "manual" / "__init__.py").touch()
    for name, page in pages.items():
        (tmp_path / "manual" / name).write_text(as_module(page), "utf-8")
    errors = [
        f"{name_of(pages[name]) if name in pages else name}:{line}: {message}"
        for name, line, message in checker(tmp_path)
    ]
    assert not errors, "\n".join(errors)


def test_checkers_know_each_setting_and_guardrail_as_a_keyword():
    keywords = {name.strip("_") for name in Keywords.__annotations__}
    guardrails = {name for name in vars(Agent) if name.startswith(("before_", "after_"))}
    assert keywords == {name.lower() for name in {*Agent.__annotations__, *guardrails}}
