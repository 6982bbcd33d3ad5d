"""The lists that are kept by hand agree with the package."""

import hashlib
import importlib
import pkgutil
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import handoffgraph
import handoffgraph.langchain

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PACKAGES = ["hosting", "server", "temporal", "testing"]


def test_the_lowest_constraints_are_the_lowest_versions_allowed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    floors = {
        requirement.name: Version(specifier.version)
        for requirement in map(Requirement, project["dependencies"] + extras)
        for specifier in requirement.specifier
        if specifier.operator == ">=" and requirement.name != "langgraph"
    }
    pins = dict(
        re.findall(r"^([\w-]+)==(\S+)", (ROOT / "constraints-lowest.txt").read_text(), re.M)
    )
    assert {name: Version(pins[name]) for name in floors} == floors


def test_the_reference_lists_each_public_name_once():
    text = "".join(page.read_text("utf-8") for page in (DOCS / "reference/api").glob("*.md"))
    listed = re.findall(r"^::: handoffgraph\.(\w+)$", text, re.M)
    assert sorted(listed) == sorted([*handoffgraph.__all__, *PACKAGES])


def test_the_reference_lists_each_name_that_the_langchain_package_adds_or_replaces():
    package = handoffgraph.langchain
    text = (DOCS / "reference/api/langchain.md").read_text("utf-8")
    listed = re.findall(r"^::: handoffgraph\.langchain\.(\w+)$", text, re.M)
    introduction = text.partition("\n## ")[0]
    listed += re.findall(r"`([A-Z]\w+)`", introduction)
    own = [
        name
        for name in package.__all__
        if name not in handoffgraph.__all__
        or getattr(package, name) is not getattr(handoffgraph, name)
    ]
    assert sorted(listed) == sorted(own)


def test_the_site_lists_each_page_once():
    listed = re.findall(r"- (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.M)
    assert sorted(listed) == sorted(
        page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")
    )


def test_the_contributors_map_names_only_files_that_exist():
    text = (DOCS / "architecture.md").read_text("utf-8")
    paths = re.findall(r"`((?:core|tools|agents|handoffgraph|tests|docs)/[\w/.]+)`", text)
    assert len(paths) > 50
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("name", ["core", "tools", "agents", "langchain", *PACKAGES])
def test_no_export_hides_a_module_which_the_reference_would_show_in_its_place(name):
    package = importlib.import_module(f"handoffgraph.{name}")
    modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    exported = [getattr(package, each) for each in modules.intersection(package.__all__)]
    assert list(filter(callable, exported)) == []


def test_the_shipped_markdown_library_is_the_one_that_its_licence_names():
    static = ROOT / "handoffgraph/server/static"
    library = (static / "markdown-it.min.js").read_bytes()
    notice = (static / "markdown-it.LICENSE.txt").read_text("utf-8")
    assert f"SHA-256: {hashlib.sha256(library).hexdigest()}" in notice
    assert re.search(r"markdown-it [\d.]+\d", library.decode())[0] in notice


def test_a_first_turn_loads_no_provider_store_or_extra_that_it_does_not_use():
    program = (
        "import sys; from handoffgraph import Agent;"
        "from handoffgraph.testing import ScriptedModel;"
        "Agent(model=ScriptedModel('Hello.')).chat().send('Hi'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    unused = {"anthropic", "genai_prices", "langchain_core", "openai", "sqlite3"}
    unused |= {"handoffgraph.core.stores.postgres", "handoffgraph.tools.mcp.server"}
    assert unused.intersection(loaded) == set()


def test_each_public_name_is_listed_and_loads():
    assert set(handoffgraph.__all__) <= set(dir(handoffgraph))
    assert [name for name in handoffgraph.__all__ if not hasattr(handoffgraph, name)] == []
