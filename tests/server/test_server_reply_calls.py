"""Nothing of `Reply.calls` reaches a customer, by any route that tells them of a turn."""

from server_kit import parsed, served

from handoffgraph import Agent, InMemorySaver, ToolError, tool
from handoffgraph.testing import ScriptedModel, call


@tool(read_only=True)
def private_lookup(query: str) -> str:
    """Look up."""
    return "private result"


@tool
def private_write(query: str) -> str:
    """Write."""
    raise ToolError("private reason")


def test_a_customer_is_sent_no_tool_argument_or_result():
    calls = [call(name, query="private argument") for name in ("private_lookup", "private_write")]
    agent = Agent(model=ScriptedModel(calls, "Sorry."), tools=(private_lookup, private_write))
    saver = InMemorySaver()
    with served(agent, saver) as desk:
        sent = [desk.run("ann", "hi"), desk.run("ann", "hi")]
        sent.append(desk.call("ann", "api/send", {"thread": "t", "id": "id-hi", "text": "hi"}).text)
        sent.append(desk.call("ann", "api/chat", thread="t").text)
        sent.append(desk.call("ann", "api/thread", thread="t").text)
        with desk.follow("ann", **{"Last-Event-ID": "0"}) as response:
            for event in parsed(response.iter_lines()):
                sent.append(event)
                if event.get("type") == "done":
                    break
        assert "private result" in desk.call("ops", "api/thread", thread="t").text

    reply = agent.chat("t", saver).resume()
    assert [each.result for each in reply.calls] == ["private result", "private reason"]
    assert "Sorry." in repr(sent[-1])
    assert "private" not in repr(sent)
