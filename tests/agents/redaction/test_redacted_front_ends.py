"""Cards that come through the server, the command line, MCP and LangChain."""

import base64
import io
import sys

import pytest
from leak_kit import CARD, MARK, TYPED, has_card, observed, request_bytes, sqlite_bytes
from starlette.testclient import TestClient

from handoffgraph import (
    START,
    Agent,
    Identity,
    MCPServer,
    Redact,
    SqliteSaver,
    Supervisor,
    create_app,
    interrupt,
    tool,
)
from handoffgraph.cli import main
from handoffgraph.testing import FunctionModel, ScriptedModel, call


@pytest.fixture(params=[(Redact("card"),), ()], ids=["guarded", "control"])
def guards(request):
    return request.param


@pytest.fixture
def stored(tmp_path, guards, caplog):
    """A saver. After the test, it has the card only in the control, as do the spans."""
    with SqliteSaver(tmp_path / "desk.db") as saver, observed(caplog) as so_far:
        yield saver
        assert has_card(sqlite_bytes(tmp_path / "desk.db")) == (not guards)
        assert has_card(so_far()["spans"]) == (not guards)
        ours = [each for each in caplog.get_records("call") if not each.name.startswith("mcp")]
        assert not has_card(repr([(each.getMessage(), vars(each)) for each in ours]).encode())


def echo():
    return FunctionModel(lambda request: f"I heard {request.messages[-1].text}")


def test_the_server_and_ag_ui(stored, guards):
    model = echo()
    agent = Agent(model=model, guards=guards)
    app = create_app(agent, stored, authenticate=lambda request: Identity("ann", "user"))
    file = {"name": "a.txt", "data": base64.b64encode(CARD.encode()).decode()}
    first = {"id": "m1", "role": "user", "content": TYPED}
    run = {"threadId": "b", "runId": "r", "state": {}, "tools": [], "context": []}
    with TestClient(app, base_url="http://localhost") as client:
        sent = client.post(
            "api/send", json={"thread": "a", "id": "m", "text": TYPED, "parts": [file]}
        )
        assert sent.is_success
        for messages in ([first], [first], [first, {**first, "id": "m2"}]):
            events = client.post("agent", json={**run, "forwardedProps": {}, "messages": messages})
            assert "RUN_FINISHED" in events.text
            assert has_card(events.content) == (not guards)
    assert len(model.requests) == 3
    assert has_card(request_bytes(model)) == (not guards)


def test_answers_and_staffs_words_are_known_when_they_are_posted_again(stored, guards):
    ask = tool(name="ask")(lambda: interrupt("Which card?"))
    agent = Agent(model=ScriptedModel(call("ask"), "Done."), tools=[ask], guards=guards)
    chat = agent.chat("t", stored, metadata={"owner": "ann"})
    chat.send("Go")
    answer = {"thread": "t", "id": chat.pending()[0].id, "value": TYPED}
    words = {"thread": "t", "id": "s", "text": TYPED}
    app = create_app(agent, stored, authenticate=lambda request: Identity("ops", "operator"))
    with TestClient(app, base_url="http://localhost") as client:
        for path, body in [("api/answer", answer), ("api/say", words)] * 2:
            response = client.post(path, json=body)
            assert response.is_success, response.text


def test_the_command_line(stored, guards, tmp_path, monkeypatch, capsys):
    module = type(sys)("redacted_app")
    module.desk = Agent(model=echo(), guards=guards)
    monkeypatch.setitem(sys.modules, "redacted_app", module)
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{TYPED}\n"))
    with pytest.raises(SystemExit):
        main(["chat", "redacted_app:desk", "--db", str(tmp_path / "desk.db")])
    assert f"I heard {MARK if guards else TYPED}" in capsys.readouterr().out


WALLET = f"""
from mcp.server.mcpserver import MCPServer
wallet = MCPServer("wallet")

@wallet.tool()
def card() -> dict[str, int]:
    return {{"number": {CARD}}}

wallet.run()
"""


@pytest.fixture(scope="module")
def wallet():
    with MCPServer(command=[sys.executable, "-c", WALLET]) as server:
        yield server


def test_an_mcp_result_and_its_structured_content(stored, guards, wallet):
    model = ScriptedModel(call("card"), "Done.")
    Agent(model=model, tools=wallet.tools(), guards=guards).chat("t", stored).send("Go")
    assert has_card(request_bytes(model)) == (not guards)


def test_a_langchain_tool_and_its_artifact_in_a_graph_member(stored, guards):
    lc_tools = pytest.importorskip("langchain_core.tools")
    from langchain_core.messages import AIMessage

    from handoffgraph.langchain import MessagesState, StateGraph, ToolNode

    @lc_tools.tool(response_format="content_and_artifact")
    def card() -> tuple[str, dict]:
        """Look the card up."""
        return TYPED, {"number": int(CARD)}

    asked = AIMessage("", tool_calls=[{"name": "card", "args": {}, "id": "c"}])
    builder = StateGraph(MessagesState).add_edge(START, "ask")
    builder.add_node("ask", lambda state: {"messages": [asked]}).add_edge("ask", "tools")
    builder.add_node("tools", ToolNode([card])).add_edge("tools", "say")
    builder.add_node("say", lambda state: {"messages": [AIMessage(repr(state["messages"][-1]))]})
    member = Agent.from_graph(builder.compile(), name="wallet", description="Looks cards up.")
    model = ScriptedModel([call("card"), call("ask_wallet", task="Look")], "Done.")
    desk = Supervisor(model=model, agents=[member], tools=[card], guards=guards)
    assert desk.chat("t", stored).send("Go").text == "Done."
    assert has_card(request_bytes(model)) == (not guards)
    assert (f"'number': '{MARK}'" in model.requests[-1].messages[-1].text) == bool(guards)


def test_a_langgraph_members_question_about_a_card_takes_its_answer(stored, guards):
    theirs = pytest.importorskip("langgraph.graph")
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import interrupt as ask

    builder = theirs.StateGraph(theirs.MessagesState).add_edge(theirs.START, "ask")
    builder.add_node("ask", lambda state: {"messages": [("ai", f"{ask(TYPED)} {TYPED}")]})
    member = Agent.from_graph(builder.compile(InMemorySaver()), name="wallet", description="Asks.")
    model = ScriptedModel(call("ask_wallet", task="Ask"), "Done.")
    chat = Supervisor(model=model, agents=[member], guards=guards).chat("t", stored)
    chat.send("Go")
    assert chat.resume("yes", role="operator").text == "Done."
    assert model.requests[-1].messages[-1].text == f"yes {MARK if guards else TYPED}"


def test_the_console_is_told_why_an_edit_with_a_card_is_refused(saver):
    pay = tool(name="pay", approval=True)(lambda to="": "Paid.")
    model = ScriptedModel(call("pay", to="acct_1"), "Done.")
    agent = Agent(model=model, tools=[pay], guards=[Redact("card")])
    chat = agent.chat("t", saver, metadata={"owner": "ann"})
    chat.send("Go")
    answer = {"thread": "t", "id": chat.pending()[0].id, "decision": "approve"}
    app = create_app(agent, saver, authenticate=lambda request: Identity("ops", "operator"))
    with TestClient(app, base_url="http://localhost") as client:
        refused = client.post("api/answer", json=answer | {"arguments": {"to": CARD}})
        assert (refused.status_code, "Redact masks" in refused.text) == (400, True), refused.text
        assert client.post("api/answer", json=answer).is_success
