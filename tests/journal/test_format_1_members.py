"""Graph members that paused under 0.1.0, whose messages did not yet say who wrote them.

That release wrote the file, with `python tests/journal/test_format_1_members.py`.
"""

import shutil
from pathlib import Path

from handoffgraph import (
    START,
    Agent,
    AIMessage,
    MessagesState,
    SqliteSaver,
    StateGraph,
    Supervisor,
    interrupt,
)
from handoffgraph.testing import ScriptedModel, call

STORED = Path(__file__).with_name("format_1_members.sqlite")


def desk(model, ran):
    builder = StateGraph(MessagesState)
    builder.add_node("look", lambda state: ran.append("look"))
    builder.add_node("ask", lambda state: {"messages": [AIMessage(interrupt("Which card?"))]})
    graph = builder.add_edge(START, "look").add_edge("look", "ask").compile()
    members = [Agent.from_graph(graph, name=name, description="") for name in ("asked", "given")]
    members.append(Agent(name="plain"))
    return Supervisor(name="desk", model=model, agents=members, handoffs=["given", "plain"])


def opened(tmp_path):
    return SqliteSaver(shutil.copy(STORED, tmp_path / "threads.db"))


def test_they_go_on_from_their_pause(tmp_path):
    ran = []
    with opened(tmp_path) as saver:
        for thread, text in (("asked", "Done."), ("given", "Visa")):
            chat = desk(ScriptedModel("Done."), ran).chat(thread, saver)
            [request] = chat.pending()
            assert chat.resume({request.id: "Visa"}).text == text
            saver.verify(thread)
    assert ran == []


def test_a_stored_note_is_known_as_one(tmp_path):
    model = ScriptedModel("Yes.")
    with opened(tmp_path) as saver:
        desk(model, []).chat("plain", saver).send("Still there?")
    origins = [message.origin for message in model.requests[0].messages if message.role == "user"]
    assert origins == ["user", "note", "user"]


if __name__ == "__main__":
    scripts = {
        "asked": [call("ask_asked", task="Find the card.")],
        "given": [call("transfer_to_given", reason="A card.")],
        "plain": [call("transfer_to_plain"), "Hello."],
    }
    with SqliteSaver(STORED) as saver:
        for thread, script in scripts.items():
            desk(ScriptedModel(*script), []).chat(thread, saver).send("Refund me")
