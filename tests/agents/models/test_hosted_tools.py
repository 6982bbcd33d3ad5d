"""Tools that a provider runs, the sources that replies cite, and what both cost."""

import json

import pytest
from fake_provider import Provider, ask, blocks, document, message, whole
from pydantic import BaseModel
from team_kit import add

from handoffgraph import (
    Agent,
    AIMessage,
    AnthropicModel,
    Citation,
    FallbackModel,
    HostedTool,
    InMemorySaver,
    Limits,
    ModelConfigError,
    OpenAIModel,
    Supervisor,
    Usage,
)
from handoffgraph.testing import ScriptedModel, call, mock_openai

APIS = ["messages", "responses", "chat"]
SPECS = {
    "messages": {"type": "web_search_20250305", "name": "web_search"},
    "responses": {"type": "web_search"},
    "chat": {"type": "browser_search"},
}
SEARCHES = [HostedTool(spec, api=api) for api, spec in SPECS.items()]
PAGE = Citation("https://shop.example/returns", "Returns", "Thirty days.")
PRIVATE = Citation(None, "margins.pdf")


def mocked(api, **options):
    return (
        AnthropicModel("m", **options)
        if api == "messages"
        else OpenAIModel("m", api=api, **options)
    )


@pytest.mark.parametrize("api", APIS)
def test_each_api_gets_its_own_hosted_tool_as_it_stands_beside_the_agents(api):
    with Provider(whole(api, "ok")) as server:
        Agent(model=server.model(api=api), tools=[add, *SEARCHES]).chat().send("Hi")
    tools = server.bodies[0]["tools"]
    assert len(tools) == 2 and SPECS[api] in tools


@pytest.mark.parametrize(
    ("api", "meant_for", "words"),
    [
        ("chat", "responses", 'api="responses"'),
        ("responses", "messages", "needs an AnthropicModel"),
        ("messages", "responses", "web_search_20250305"),
    ],
)
def test_a_tool_that_the_api_cannot_take_is_refused_and_never_dropped(api, meant_for, words):
    with Provider() as server, pytest.raises(ModelConfigError, match=words):
        Agent(model=server.model(api=api), tools=[HostedTool(SPECS[meant_for])]).chat().send("Hi")


@pytest.mark.parametrize("kind", ["function", "bash_20250124", "computer_toolset_20260801"])
def test_a_tool_that_no_provider_runs_is_refused(kind):
    with pytest.raises(ModelConfigError, match="@tool"):
        HostedTool({"type": kind})


@pytest.mark.parametrize("spec", ["web_search", {}, {"type": "web_search", "filters": {1, 2}}])
def test_a_spec_is_a_dict_of_json_with_a_type(spec):
    with pytest.raises(ModelConfigError):
        HostedTool(spec)


def test_a_hosted_tool_that_waits_for_its_caller_is_an_error():
    waiting = {"type": "mcp_approval_request", "id": "mcpr_1", "name": "refund"}
    reply = document({"status": "completed", "output": [waiting]})
    with Provider(reply) as server, pytest.raises(ModelConfigError, match="require_approval"):
        ask(server.model(api="responses"), hosted_tools=(HostedTool({"type": "mcp"}),))


def test_the_journal_keeps_a_hosted_tool_without_its_credentials():
    spec = {"type": "mcp", "server_url": "https://mcp.example", "authorization": "top-secret"}
    saver = InMemorySaver()
    with Provider(whole("responses", "ok")) as server:
        agent = Agent(model=server.model(api="responses"), tools=[HostedTool(spec)])
        agent.chat("t", checkpointer=saver).send("Hi")
    assert server.bodies[0]["tools"] == [spec]
    assert "top-secret" not in saver.export("t") + repr(agent.tools)
    [seq] = [entry.seq for entry in saver.audit("t") if entry.kind == "model_call"]
    assert saver.request("t", seq).hosted_tools == (HostedTool(spec | {"authorization": "***"}),)


@pytest.mark.parametrize("api", APIS)
def test_a_typed_agent_keeps_its_hosted_tools(api):
    class Found(BaseModel):
        days: int

    with Provider(whole(api, calls=[("final_answer", {"days": 30})])) as server:
        agent = Agent(model=server.model(api=api), tools=SEARCHES, output=Found)
        assert agent.chat().send("Hi").output == Found(days=30)
    assert SPECS[api] in server.bodies[0]["tools"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_reply_has_its_sources_and_every_count(api, stream):
    used = Usage(100, 20, cached_tokens=30, reasoning_tokens=5, cache_write_tokens=40)
    cited = AIMessage("Thirty days.", citations=(PAGE, PAGE, PRIVATE), usage=used)
    with mock_openai(ScriptedModel(cited)):
        chat = Agent(model=mocked(api, stream=stream), tools=SEARCHES).chat()
        reply = chat.send("How long?")
    assert reply.citations == (PAGE, PRIVATE)
    for name in ("input", "output", "cached", "reasoning", "cache_write"):
        assert getattr(reply.usage, f"{name}_tokens") == getattr(used, f"{name}_tokens")


def test_a_customer_is_shown_only_web_pages():
    script = Citation("javascript:alert(1)", "Click")
    model = ScriptedModel(AIMessage("Thirty days.", citations=(PRIVATE, script, PAGE)))
    chat = Agent(model=model).chat()
    chat.send("How long?")
    assert chat.history()[-1].citations == (PAGE,)
    assert "margins" not in repr(chat.view())


def test_a_guardrail_that_changes_the_text_takes_away_the_sources_that_may_quote_it():
    model = ScriptedModel(AIMessage("Thirty days.", citations=(PAGE,)))
    agent = Agent(model=model, after_model=lambda ctx, reply: "Ask our staff.")
    assert agent.chat().send("How long?").citations == ()


def test_a_forwarded_answer_keeps_its_sources():
    cited = ScriptedModel(AIMessage("Thirty days.", citations=(PAGE,)))
    web = Agent(name="web", model=cited, forward=True)
    desk = Supervisor(model=ScriptedModel(call("ask_web", task="Look.")), agents=[web])
    assert desk.chat().send("How long?").citations == (PAGE,)


def test_a_search_goes_back_to_its_own_provider_alone():
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    found = document({"status": "completed", "output": [search, message("Thirty.")]})
    down = document({"error": {"message": "No."}}, 503)
    with Provider(found, down, blocks("Yes.")) as server:
        model = FallbackModel(*(server.model(api=api, max_retries=0) for api in APIS[1::-1]))
        chat = Agent(model=model, tools=SEARCHES).chat()
        assert [chat.send(text).text for text in "ab"] == ["Thirty.", "Yes."]
    assert ["ws_1" in json.dumps(body) for body in server.bodies] == [False, True, False]


def test_claudes_cost_counts_each_kind_of_token_and_its_searches():
    usage = {
        "input_tokens": 10_000,
        "output_tokens": 1000,
        "cache_read_input_tokens": 100_000,
        "cache_creation_input_tokens": 30_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 10_000},
        "server_tool_use": {"web_search_requests": 2},
    }
    with Provider(blocks("ok", usage=usage)) as server:
        reply = ask(server.model("claude-sonnet-4-5", api="messages", price="anthropic"))
    tokens = 0.01 * 3 + 0.001 * 15 + 0.1 * 0.3 + 0.02 * 3.75 + 0.01 * 6
    assert reply.usage.cost == pytest.approx(tokens + 2 * 0.01)


def test_openais_cost_counts_its_searches():
    searches = [{"type": "web_search_call", "action": {"type": t}} for t in ("search", "open_page")]
    usage = {"input_tokens": 1000, "output_tokens": 0}
    body = {"status": "completed", "output": [*searches, message("ok")], "usage": usage}
    with Provider(document(body)) as server:
        model = server.model("gpt-5", api="responses", price="openai")
        reply = ask(model, hosted_tools=tuple(SEARCHES))
    assert reply.usage.cost == pytest.approx(0.001 * 1.25 + 0.01)


@pytest.mark.parametrize("api", APIS)
def test_a_cost_that_openrouter_states_keeps_a_limit(api, httpx2_mock):
    route = httpx2_mock.post()
    route.respond(text=whole(api, calls=[("add", {"a": 1, "b": 2})], usage={"cost": 0.2}).body)
    model = mocked(api, base_url="https://openrouter.ai/api/v1")
    reply = Agent(model=model, tools=[add], limits=Limits(cost=0.5)).chat().send("Hi")
    assert (route.call_count, reply.usage.cost) == (3, pytest.approx(0.6))


@pytest.mark.parametrize("api", APIS)
def test_another_servers_cost_may_be_in_any_unit_and_is_not_read(api):
    with Provider(whole(api, "ok", usage={"cost": 7})) as server:
        assert ask(server.model(api=api)).usage.cost is None


def test_one_that_is_switched_off_is_in_no_request_sent_or_stored():
    paid = HostedTool({"type": "web_search"}, enabled=lambda ctx: ctx.context == "pro")
    free = HostedTool({"type": "code_interpreter"})
    model = ScriptedModel("One.", "Two.")
    agent = Agent(model=model, tools=(paid, add, free))
    saver = InMemorySaver()
    for plan, names in (("free", [free.name]), ("pro", [paid.name, free.name])):
        agent.chat(plan, saver, plan).send("hi")
        [entry] = [each for each in saver.audit(plan) if each.kind == "model_call"]
        for request in (model.requests[-1], saver.request(plan, entry.seq)):
            assert [tool.name for tool in request.hosted_tools] == names
            assert [spec.name for spec in request.tools] == ["add"]
