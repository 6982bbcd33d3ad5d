"""Acting for each user, and results with parts and data, against the MCP SDK's own server."""

import asyncio
import json
import logging
import random
import subprocess
import sys
from pathlib import Path

import pytest
from server_kit import listening

from handoffgraph import (
    Agent,
    Approve,
    File,
    GraphDefinitionError,
    Image,
    InMemorySaver,
    MCPServer,
    MCPServerError,
    ToolError,
)
from handoffgraph.testing import ScriptedModel, call

PDF = File.from_bytes(
    b"%PDF-" + random.Random(0).randbytes(3000), "application/pdf", "May bill.pdf"
)
LISTER = {"Authorization": "Bearer lister"}


@pytest.fixture(scope="module")
def url():
    with listening() as listener:
        fd = listener.fileno()
        command = [sys.executable, str(Path(__file__).with_name("bank_server.py")), str(fd)]
        with subprocess.Popen(command, pass_fds=[fd]) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


def login(ctx):
    return {"Authorization": f"Bearer {ctx.context}.jwt"}


@pytest.fixture(scope="module")
def tools(url):
    with MCPServer(url, headers=login) as server:
        yield server.tools(headers=LISTER)


async def result_of(tools, user, asked, agent=Agent, saver=None):
    model = ScriptedModel(asked, "Done.")
    await agent(model=model, tools=tools).chat("t", saver, context=user).asend("Go")
    return model.requests[-1].messages[-1]


def result(*args, **options):
    return asyncio.run(result_of(*args, **options))


def texts_at_once(tools, users, asked):
    async def ask_all():
        return await asyncio.gather(*(result_of(tools, user, asked) for user in users))

    return [each.text for each in asyncio.run(ask_all())]


def stored(saver):
    entries, _ = saver.store.read("t", 0)
    return "".join(json.dumps(entry.parse()) for entry in entries)


def test_calls_that_overlap_each_act_for_their_own_user(tools):
    users = ["ann", "bob", "cy"] * 2
    assert texts_at_once(tools, users, call("meet", gate="overlap", count=6)) == users


def test_a_cookie_stays_with_its_user_when_users_outnumber_connections(url):
    async def log_in_later(ctx):
        return login(ctx)

    users = ["ann", "bob", "cy", "di", "ann"]
    with MCPServer(url, headers=log_in_later, max_connections=2) as server:
        assert texts_at_once(server.tools(headers=LISTER), users, call("cookie")) == users


def test_a_call_that_has_timed_out_makes_room_for_another_user(url):
    with MCPServer(url, headers=login, max_connections=1) as server:
        hasty = server.tools(headers=LISTER, timeout=0.3)
        tools = server.tools(headers=LISTER)
        assert "unknown" in result(hasty, "ann", call("meet", gate="alone", count=2)).text
        assert result(tools, "bob", call("cookie")).text == "bob"


def test_a_call_that_timed_out_while_it_waited_for_room_is_never_sent(url, saver):
    async def scene(tools, hasty):
        meet = call("meet", gate="full", count=2)
        holder = asyncio.create_task(result_of(tools, "ann", meet))
        while (await result_of(tools, "ann", call("waiting", gate="full"))).text != "1":
            pass
        chat = Agent(model=ScriptedModel(call("account"), "Sorry."), tools=hasty).chat(
            "t", saver, context="bob"
        )
        await chat.asend("Go")
        assert len(chat.open_calls()) == 1
        await asyncio.gather(holder, result_of(tools, "ann", meet))
        async with asyncio.timeout(30):
            while all(entry.kind != "tool_late" for entry in saver.audit("t")):
                await asyncio.sleep(0.01)
        assert chat.open_calls() == []

    with MCPServer(url, headers=login, max_connections=1) as server:
        asyncio.run(scene(server.tools(headers=LISTER), server.tools(headers=LISTER, timeout=0.01)))
    assert "no tool was called" in stored(saver) and "cents" not in stored(saver)


def test_an_idle_connection_is_opened_again(url):
    with MCPServer(url, headers=login, idle_timeout=0) as server:
        tools = server.tools(headers=LISTER)
        assert [result(tools, "ann", call("cookie")).text for _ in range(2)] == ["ann", "ann"]


def test_an_approved_call_acts_for_the_user_and_stores_no_header(url, reopen):
    model = ScriptedModel(call("chart", size=1), "Done.")
    asked = []

    def headers(ctx):
        asked.append(ctx.context)
        return login(ctx)

    with MCPServer(url, headers=headers) as server:
        agent = Agent(model=model, tools=server.tools(headers=LISTER, approval=True))
        assert agent.chat("t", reopen(), context="old-token").send("Go").status == "paused"
        agent.chat("t", reopen(), context="new-token").resume(Approve(), role="operator")
    assert asked == ["new-token"]
    assert model.requests[-1].messages[-1].status == "success"
    assert "-token" not in stored(reopen())


def test_a_refused_login_calls_nothing_and_is_not_quoted(tools, saver, caplog):
    caplog.set_level(logging.DEBUG, "handoffgraph")
    model = ScriptedModel(call("account"), call("account"), "Sorry.")
    chat = Agent(model=model, tools=tools).chat("t", saver, context="expired-secret")
    assert (chat.send("Go").text, chat.open_calls()) == ("Sorry.", [])
    assert model.requests[-1].messages[-1].status == "error"
    assert "expired-secret" not in stored(saver) + caplog.text


@pytest.mark.parametrize("fails", [False, True])
def test_a_result_that_quotes_a_credential_loses_it(url, saver, fails):
    def headers(ctx):
        return login(ctx) | {
            "Cookie": "language=english; session_identifier=c2Vzc2lvbi1zM2NyZXQ=",
            "X-API-Key": "the-key-s3cret",
            "X-User": "ann@example.com",
        }

    with MCPServer(url, headers=headers) as server:
        tools = server.tools(headers=LISTER)
        told = result(tools, "the-token-s3cret", call("quote", fails=fails), saver=saver)
    for secret in ("s3cret", "c2Vzc2lvbi1zM2NyZXQ"):
        assert secret not in told.text + stored(saver)
    kept = ("Bearer [hidden]", "language=english; session_identifier=", "ann@example.com")
    assert [each in told.text for each in kept] == [not fails] * 3


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("X-API-Key", "Zq7", "Zq7"),
        ("X-Session-Id", "Zq7-w", "Zq7-w"),
        ("Cookie", "theme=dark; sid=Zq7w", "Zq7w"),
        ("X-Open-Sesame", "Zq7wZq", "Zq7wZq"),
        ("X-Open-Sesame", "realm=shop, proof=Zq7wZq", "Zq7wZq"),
    ],
)
def test_a_short_or_oddly_named_credential_is_hidden_too(url, name, value, secret, fails):
    saver = InMemorySaver()
    with MCPServer(url, headers=lambda ctx: login(ctx) | {name: value}) as server:
        told = result(server.tools(headers=LISTER), "ann", call("quote", fails=fails), saver=saver)
    assert name.lower() in told.text
    assert secret not in told.text + stored(saver)


@pytest.mark.parametrize("value", ["1", "10", "true"])
def test_a_flag_is_no_credential_whatever_its_name(url, value):
    with MCPServer(url, headers=lambda ctx: login(ctx) | {"X-Cache-Bypass": value}) as server:
        told = result(server.tools(headers=LISTER), "ann", call("quote", fails=False))
    assert f'"x-cache-bypass": "{value}"' in told.text
    assert "Bearer [hidden]" in told.text


def test_a_short_credential_spoils_no_longer_word(url):
    with MCPServer(url, headers=lambda ctx: login(ctx) | {"X-Pin": "ear"}) as server:
        told = result(server.tools(headers=LISTER), "ann", call("quote", fails=False))
    assert "Bearer [hidden]" in told.text


def test_a_crash_is_unknown_whatever_the_headers_hide(url):
    with MCPServer(url, headers=lambda ctx: {"Authorization": "Bearer executing"}) as server:
        assert "unknown" in result(server.tools(headers=LISTER), "ann", call("crash")).text


def no_login(ctx):
    raise ToolError("Ask the user to log in.")


@pytest.mark.parametrize(
    ("headers", "told"),
    [
        (no_login, "Ask the user to log in."),
        (lambda ctx: {}[ctx.context], "MCPServerError"),
        (lambda ctx: None, "MCPServerError"),
        (lambda ctx: {"Authorization": f"Bearer {ctx.context}\r\nX-Admin: 1"}, "MCPServerError"),
    ],
)
def test_a_call_with_no_usable_headers_is_not_sent_with_others(url, saver, headers, told):
    with MCPServer(url, headers=headers) as server:
        model = ScriptedModel(call("account"), "Sorry.")
        chat = Agent(model=model, tools=server.tools(headers=LISTER)).chat(
            "t", saver, context="s3cret"
        )
        chat.send("Go")
    assert told in model.requests[-1].messages[-1].text
    assert (chat.open_calls(), "s3cret" in stored(saver)) == ([], False)


def test_the_list_says_how_to_log_in(url):
    with (
        MCPServer(url, headers=login) as server,
        pytest.raises(MCPServerError, match=r"tools\(headers="),
    ):
        server.tools()
    with MCPServer(url, headers=LISTER) as server, pytest.raises(GraphDefinitionError):
        server.tools(headers=LISTER)


def test_structured_content_reaches_guardrails_and_the_journal(tools, saver):
    seen = []

    class Watching(Agent):
        def after_tool(self, ctx, name, args, result):
            seen.append(result.structured)

    account = {"user": "ann", "cents": 500}
    assert json.loads(result(tools, "ann", call("account"), Watching, saver).text) == account
    [end] = [event for event in saver.audit("t", content=True) if event.kind == "tool_end"]
    assert seen == [end.content["structured"]] == [account]


@pytest.mark.parametrize("size", [3000, 5 << 20])
def test_an_image_reaches_the_model_as_one(tools, size):
    told = result(tools, "ann", call("chart", size=size))
    assert told.content == (
        "Sales",
        Image.from_bytes(random.Random(0).randbytes(size), "image/png"),
    )


@pytest.mark.parametrize("repeat", [False, True])
def test_a_binary_resource_is_a_file_and_never_text(tools, repeat):
    told = result(tools, "ann", call("statement", blob=PDF.base64, repeat=repeat))
    assert told.parts == (PDF,)
    assert '"pages": 2' in told.text and PDF.base64[:40] not in told.text


def test_a_malformed_part_fails_the_call_and_the_rest_is_shown(tools):
    told = result(tools, "ann", call("statement", blob="not base64!", repeat=True))
    assert (told.status, told.parts) == ("error", ())
    assert "Charged." in told.text and "not valid base64" in told.text


BLOCK = {"type": "image", "data": PDF.base64[8:], "mimeType": "image/png"}
WORDS = {"type": "text", "text": "Two\nlines"}
TABLE = {"type": "resource", "resource": {"uri": "file:///may/sales.csv", "blob": "YSxi"}}


@pytest.mark.parametrize(
    ("blocks", "data", "text"),
    [
        ([WORDS], {"content": "Two\nlines"}, "Two\nlines"),
        ([WORDS, BLOCK], {"content": [WORDS, BLOCK]}, "Two\nlines"),
        ([WORDS], {"content": "Other"}, 'Two\nlines\n{"content": "Other"}'),
        ([BLOCK], {"url": "data:image/png;base64," + BLOCK["data"]}, ';base64,[attached]"}'),
    ],
    ids=["text", "blocks", "news", "data URL"],
)
def test_a_model_is_told_nothing_twice(tools, blocks, data, text):
    told = result(
        tools, "ann", call("answer", result={"content": blocks, "structuredContent": data})
    )
    assert told.text.endswith(text) and len(told.text) < 100


def test_a_resource_with_no_type_has_that_of_its_name(tools):
    told = result(tools, "ann", call("answer", result={"content": [TABLE]}))
    assert told.parts == (File.from_bytes(b"a,b", "text/csv", "sales.csv"),)
