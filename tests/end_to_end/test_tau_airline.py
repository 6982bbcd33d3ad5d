"""Recorded gpt-4o conversations replay through a supervisor, over HTTP and SQLite.

The recordings are from tau-bench (sierra-research/tau-bench, MIT licence): trial 0 of
historical_trajectories/gpt-4o-airline.json. They are not in this project. HANDOFFGRAPH_TAU_AIRLINE
names a file with one a line, as {"task_id": ..., "messages": [...]}.
"""

import inspect
import json
import os
from pathlib import Path
from typing import Any

import pytest

from handoffgraph import Agent, OpenAIModel, SqliteSaver, Supervisor, Tool, ToolCall
from handoffgraph.testing import ReplayModel, ScriptedModel, call, mock_openai

PATH = os.environ.get("HANDOFFGRAPH_TAU_AIRLINE", "")
LINES = Path(PATH).read_text("utf-8").splitlines() if os.path.isfile(PATH) else []
GOODBYE = "Goodbye."  # each recording stops before the agent's last reply

pytestmark = pytest.mark.skipif(not LINES, reason="HANDOFFGRAPH_TAU_AIRLINE names no file")


def of_role(messages, role):
    return [message for message in messages if message["role"] == role]


def calls_of(message):
    return [ToolCall(c["id"], **c["function"]) for c in message.get("tool_calls") or ()]


def recorded_calls(messages):
    return [(c.name, json.loads(c.arguments)) for m in messages for c in calls_of(m)]


def stand_in(name, parameters, ran, results):
    def run(**arguments):
        ran.append((name, arguments))
        return results[len(ran) - 1]

    keyword = inspect.Parameter.KEYWORD_ONLY
    run.__annotations__ = dict.fromkeys(parameters, Any)
    run.__signature__ = inspect.Signature(
        [inspect.Parameter(each, keyword, annotation=Any) for each in parameters]
    )
    return Tool(run, name=name, description=name)


def team(messages, model, ran):
    results = [message["content"] for message in of_role(messages, "tool")]
    tools = [stand_in(*each, ran, results) for each in dict(recorded_calls(messages)).items()]
    airline = Agent(
        name="airline", description="Flights.", instructions=messages[0]["content"], tools=tools
    )
    return Supervisor(name="desk", agents=(airline,), handoffs=("airline",), model=model)


def outline(message):
    return message.role, message.text, list(getattr(message, "tool_calls", ()))


@pytest.mark.parametrize("api", ["responses", "chat"])
@pytest.mark.parametrize("number", range(len(LINES) or 1))
def test_each_recorded_call_runs_once_and_in_order(number, api, tmp_path, record_property):
    messages, ran = json.loads(LINES[number])["messages"], []
    replies = [[m["content"] or "", *calls_of(m)] for m in of_role(messages, "assistant")]
    script = ScriptedModel(
        desk=[call("transfer_to_airline", reason="A flight.")], airline=[*replies, GOODBYE]
    )
    with mock_openai(script):  # which refuses a request that is not well paired
        for message in of_role(messages, "user"):
            with SqliteSaver(tmp_path / "tau.db") as saver:
                desk = team(messages, OpenAIModel("gpt-4o", api=api), ran)
                reply = desk.chat("tau", saver).send(message["content"])
            assert (reply.status, reply.agent) == ("done", "airline")
    script.assert_done()
    assert ran == recorded_calls(messages)

    system, first, note, *rest = map(outline, script.requests[-1].messages)
    assert "A flight." in note[1]
    assert [system, first, *rest] == [
        (m["role"], m["content"] or "", calls_of(m)) for m in messages
    ]

    with SqliteSaver(tmp_path / "tau.db") as saver:
        saver.verify("tau")
        model, again = ReplayModel(saver, "tau"), []
    model.replay(team(messages, model, again))
    assert again == ran
    record_property("counts", (len(of_role(messages, "user")), len(script.requests), len(ran)))
