"""Every Python block in the manual runs, and prints what its page says that it prints.

The blocks of one page share a namespace. A block's output is the `text` block with the title
"Output" that follows it, with nothing but blank lines between the two.
"""

import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r'\n+```text title="Output"\n(.*?)^```', re.MULTILINE | re.DOTALL)


def with_code(page):
    return BLOCK.search(page.read_text("utf-8"))


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", list(filter(with_code, PAGES)), ids=name_of)
def test_the_samples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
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


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
