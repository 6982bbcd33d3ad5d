"""MCP tools, against a real server process over stdio and over HTTP."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from tool_kit import asking, graph_of, results

from handoffgraph import (
    Agent,
    Approve,
    GraphDefinitionError,
    MCPServer,
    MCPServerError,
    ToolCall,
    UnknownOutcomeError,
)
from handoffgraph.testing import ScriptedModel, call

COMMAND = [sys.executable, str(Path(__file__).with_name("shop_server.py"))]


@contextmanager
def serving(listener):
    fd = listener.fileno()
    with subprocess.Popen([*COMMAND, str(fd)], pass_fds=[fd]) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def over_http():
    with socket.create_server(("127.0.0.1", 0)) as listener, serving(listener):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        with MCPServer(url, headers={"x-shop": "key"}) as server:
            yield server, listener


@pytest.fixture(scope="module")
def stdio():
    with MCPServer(command=COMMAND) as server:
        yield server


@pytest.fixture(scope="module", params=["stdio", "http"])
def server(request):
    if request.param == "stdio":
        yield request.getfixturevalue("stdio")
    else:
        with over_http() as (server, _):
            yield server


def ask(tools, *calls):
    return results(graph_of(*tools).invoke(asking(*calls)))


def told(model):
    return [each.text for each in model.requests[-1].messages if each.role == "tool"]


def test_every_page_is_listed_under_valid_distinct_names(server, run):
    tools = server.tools(prefix="s_")
    assert len({each.name for each in tools}) == 9
    assert not any(each.idempotent for each in tools)
    state = run(graph_of(*tools), asking(*(call(each.name) for each in tools[2:6])))
    assert results(state) == ["a.b", "a_b", "x" * 70, "fail"]
    assert [each.status for each in state["messages"][-2:]] == ["success", "error"]


@pytest.mark.parametrize(
    ("given", "result"),
    [
        ({"cents": 5, "unit": None, "lines": None}, "paid 5 EUR"),
        ({"cents": 5, "lines": '[{"count": 2}]'}, "paid 5 EUR lines=[{'count': 2}]"),
        ({"cents": 5, "lines": ['{"count": null}']}, "paid 5 EUR lines=[{}]"),
        ('{"cents": 5}', "paid 5 EUR"),
        ({"cents": 5, "unit": None, "memo": None}, "paid 5 EUR memo=None"),
        ({"cents": 5, "unit": None, "memo": "[1]"}, "paid 5 EUR memo='[1]'"),
    ],
)
def test_near_misses_with_one_meaning_are_taken(stdio, given, result):
    assert ask(stdio.tools(), ToolCall("", "pay", json.dumps(given))) == [result]


@pytest.mark.parametrize("given", [{"cents": None}, {"cents": 5, "lines": "{}"}, "[5]"])
def test_other_misses_are_refused(stdio, given):
    [result] = ask(stdio.tools(), ToolCall("", "pay", json.dumps(given)))
    assert result.startswith("Invalid arguments")


def test_arguments_are_checked_before_the_approval(server):
    model = ScriptedModel(call("pay", cents="many"), call("pay", cents=5), "Done.")
    tools = asyncio.run(server.atools(only=["pay"], approval=["pay"]))
    chat = Agent(model=model, tools=tools).chat()
    assert chat.send("pay").status == "paused"
    assert "cents: 'many' is not of type 'integer'" in told(model)[0]
    chat.resume(Approve(arguments={"cents": 4}), role="operator")
    assert told(model)[1] == '[The approver changed arguments: {"cents": 4}]\npaid 4 EUR'


@pytest.mark.parametrize("by_name", [False, True])
def test_its_tools_can_have_receipts(stdio, by_name):
    def receipt(ctx, args, result):
        return f"{args['cents']}: {result}"

    tools = stdio.tools(only=["pay"], receipt={"pay": receipt} if by_name else receipt)
    chat = Agent(model=ScriptedModel(call("pay", cents=5), "Done."), tools=tools).chat()
    chat.send("pay")
    assert [note.text for note in chat.view().notes] == ["5: paid 5 EUR"]
    with pytest.raises(GraphDefinitionError, match="pya"):
        stdio.tools(receipt={"pya": receipt})


def assert_a_repeat_pauses(tools, name):
    model = ScriptedModel(call(name), call(name))
    chat = Agent(model=model, tools=tools).chat()
    assert chat.send("go").status == "paused"
    assert "outcome is unknown" in told(model)[0]


def test_a_timeout_is_an_unknown_outcome(server):
    assert_a_repeat_pauses(server.tools(timeout=0.2), "hang")


def test_a_users_own_tool_can_report_an_unknown_outcome():
    def wire():
        raise UnknownOutcomeError("The bank hung up.")

    assert_a_repeat_pauses([wire], "wire")


def test_a_process_that_dies_mid_call_or_idle_is_started_again(stdio):
    tools = stdio.tools()
    assert_a_repeat_pauses(tools, "die")
    (first,) = ask(tools, call("pid"))
    os.kill(int(first), signal.SIGKILL)
    (second,) = set(ask(tools, call("pid"), call("pid")))
    stdio.close()
    with pytest.raises(ProcessLookupError):
        os.kill(int(second), 0)


def test_an_http_server_that_dies_mid_call_is_reached_again_with_the_headers():
    with over_http() as (server, listener):
        tools = server.tools()
        assert_a_repeat_pauses(tools, "die")
        with serving(listener):
            assert ask(tools, call("header")) == ["key"]


def test_nothing_is_imported_early_and_no_process_outlives_the_program():
    script = f"""
import asyncio, sys, handoffgraph
assert not {{"mcp", "opentelemetry", "jsonschema"}} & set(sys.modules)
print(asyncio.run(handoffgraph.MCPServer(command={COMMAND!r}).tools(only="pid")[0]()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)


@pytest.mark.parametrize("code", ["", "import sys; sys.stdin.read()"])
def test_a_program_that_is_no_server_is_reported(code):
    with pytest.raises(MCPServerError, match="did not answer"):
        MCPServer(command=[sys.executable, "-c", code], connect_timeout=0.5).tools()


def test_a_misspelt_rule_is_refused(server):
    with pytest.raises(GraphDefinitionError, match="pya"):
        server.tools(approval=["pya"])
    with pytest.raises(TypeError, match="aproval"):
        server.tools(aproval=True)


def test_an_argument_that_the_schema_lacks_is_refused(stdio):
    [result] = ask(stdio.tools(only=["pay"]), call("pay", cents=1, retry=True))
    assert "'retry' was unexpected" in result


CRASHING = """
from mcp.server.mcpserver import MCPServer
shop = MCPServer("shop", log_level="CRITICAL")

@shop.tool()
def pay() -> str:
    raise RuntimeError("after the payment")

shop.run()
"""


def test_a_crash_on_the_server_is_not_repeated_unasked():
    with MCPServer(command=[sys.executable, "-c", CRASHING]) as server:
        model = ScriptedModel(call("pay"), call("pay"))
        assert Agent(model=model, tools=server.tools()).chat().send("pay").status == "paused"
    assert "outcome is unknown" in told(model)[0]


def test_an_error_result_passes_after_tool(stdio):
    class Masks(Agent):
        def after_tool(self, ctx, name, args, result):
            return result.replace("ail", "***")

    model = ScriptedModel(call("fail"), "ok")
    Masks(model=model, tools=stdio.tools()).chat().send("Go")
    told = model.requests[-1].messages[-1]
    assert (told.text, told.status) == ("f***", "error")


def test_tools_are_switched_all_at_once_or_by_name(stdio):
    def is_on(ctx):
        return ctx.context

    for enabled, left in [(is_on, []), ({"pay": is_on}, ["s_pid"])]:
        tools = stdio.tools(only=["pay", "pid"], prefix="s_", enabled=enabled)
        model = ScriptedModel(call("s_pay", cents=1), "No.")
        Agent(model=model, tools=tools).chat(context=False).send("Pay")
        assert [spec.name for spec in model.requests[0].tools] == left
        assert told(model) == [f"There is no tool 's_pay'. The tools are {left}."]
    for mistake in ({"pya": False}, ["pay"], None):
        with pytest.raises(GraphDefinitionError, match="enabled"):
            stdio.tools(enabled=mistake)
