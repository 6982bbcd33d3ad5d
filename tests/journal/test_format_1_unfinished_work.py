"""Threads that release 0.1.0 left unfinished go on, with no effect twice and no write lost."""

import ast
import re

import pytest
from format_1_programs import (
    Clerk,
    Desk,
    World,
    config,
    finished_child_graph,
    flat_graph,
    once_graph,
    tool_graph,
    wrapper_graph,
)
from format_1_stores import restore

from handoffgraph import Approve, Command, HumanMessage, Reject, open_saver, verify_export
from handoffgraph.testing import ScriptedModel, call


class Stored:
    """A copy of the stored threads. `world` has the effects of the one that was opened."""

    def __init__(self, saver, facts):
        self.saver = saver
        self.facts = facts

    def open(self, name):
        self.world = World(self.facts[name]["effects"], self.facts[name]["keys"])
        return config(name)

    def chat(self, agent, name, *steps, **scripts):
        self.open(name)
        self.model = ScriptedModel(*steps, **scripts)
        return agent(model=self.model).chat(name, self.saver, self.world)

    def seen(self, key):
        """Return the list that the last agent to be asked had under a key of its state."""
        found = re.search(rf"{key}=(\[.*?\])", self.model.requests[-1].messages[0].text)
        return sorted(ast.literal_eval(found[1]))

    def results(self):
        """Return the tool results in the last request."""
        return [each.text for each in self.model.requests[-1].messages if each.role == "tool"]


@pytest.fixture
def stored(database):
    facts = restore(database)
    with open_saver(database, create=False) as saver:
        yield Stored(saver, facts)
        for name, thread in facts.items():
            saver.verify(name, thread["head"])


def answer(chat, value):
    [request] = chat.pending()
    return chat.resume({request.id: value}, actor="ops", role="operator")


def texts(chat):
    return [message.text for message in chat.history()]


def test_every_thread_ends_at_its_kept_head(stored):
    assert [thread.thread_id for thread in stored.saver.threads()] == sorted(stored.facts)
    for name, thread in stored.facts.items():
        assert stored.saver.verify(name) == thread["head"]
        assert verify_export(stored.saver.export(name)) == thread["head"]
        assert stored.saver.audit(name, content=True)[-1].hash == thread["head"]


def test_the_pauses_that_waited_are_listed(stored):
    assert [request.thread_id for request in stored.saver.pending()] == [
        "delegations",
        "finished_child",
        "fork",
        "once_output",
        "paused",
        "queued",
        "second_question",
        "tool_node",
        "wrapper",
    ]


def test_an_approval_runs_only_the_call_that_waited(stored):
    chat = stored.chat(Clerk, "paused", "Both are paid.")
    assert answer(chat, Approve()).text == "Both are paid."
    assert stored.world.effects == stored.seen("paid") == ["17", "18"]
    assert stored.seen("notes") == ["asked"]


def test_cancelling_a_stored_pause_keeps_the_finished_calls_write(stored):
    chat = stored.chat(Clerk, "paused", "Hello.")
    assert chat.cancel()
    chat.send("Hello?")
    assert stored.world.effects == stored.seen("paid") == ["17"]


@pytest.mark.parametrize("name", ["cancelled", "cancelled_and_continued"])
def test_a_cancelled_turns_finished_write_counts_once(stored, name):
    chat = stored.chat(Clerk, name, "Yes.", call("pay", order="19"), "Paid.")
    assert chat.pending() == []
    chat.send("Still there?")
    assert stored.seen("paid") == ["17"]
    chat.send("Refund 19")
    assert stored.world.effects == stored.seen("paid") == ["17", "19"]


def test_a_queued_message_runs_once_after_the_answer(stored):
    chat = stored.chat(Clerk, "queued", "Both are paid.", call("pay", order="19"), "19 too.")
    assert answer(chat, Approve()).text == "19 too."
    assert chat.send("And 19", message_id="waiting").text == "19 too."
    assert texts(chat) == ["Refund both", "Both are paid.", "And 19", "19 too."]
    assert stored.world.effects == stored.seen("paid") == ["17", "18", "19"]


def test_a_queued_message_outlives_a_cancel(stored):
    chat = stored.chat(Clerk, "queued", call("pay", order="19"), "19 is paid.", "Hello.")
    assert chat.cancel()
    chat.send("Hello?")
    assert texts(chat) == ["Refund both", "And 19", "19 is paid.", "Hello?", "Hello."]
    assert stored.world.effects == stored.seen("paid") == ["17", "19"]


def test_only_the_paused_one_of_two_delegations_goes_on(stored):
    chat = stored.chat(Desk, "delegations", second=["18 and 19 are paid."], desk=["All paid."])
    assert answer(chat, Approve()).text == "All paid."
    assert stored.results() == ["17 is paid.", "18 and 19 are paid."]
    assert sorted(stored.world.effects) == stored.seen("paid") == ["17", "18", "19"]


@pytest.mark.parametrize("name", ["delegations", "cancelled_delegations"])
def test_closed_delegations_keep_both_members_writes(stored, name):
    chat = stored.chat(Desk, name, "Hello.", "Yes.")
    for text in ("Hello?", "Still there?"):
        chat.send(text, if_paused="cancel")
        assert sorted(stored.world.effects) == stored.seen("paid") == ["17", "18"]


def test_a_cut_off_call_is_not_run_again(stored):
    chat = stored.chat(Clerk, "cut_off", "It is being checked.")
    assert chat.resume().text == "It is being checked."
    assert "unknown" in stored.results()[0]
    assert stored.world.effects == ["17"]


@pytest.mark.parametrize("resumes", [True, False], ids=["resumed", "new message"])
def test_asking_for_a_cut_off_call_again_needs_an_operator(stored, resumes):
    chat = stored.chat(Clerk, "cut_off", call("pay", order="17"), "It was paid.")
    reply = chat.resume() if resumes else chat.send("Well?")
    [request] = chat.pending()
    assert (reply.status, request.approver, request.value["repeat"]) == ("paused", "operator", True)
    assert answer(chat, Reject("It was paid.")).text == "It was paid."
    assert stored.world.effects == ["17"]


@pytest.mark.parametrize("took_effect", [True, False])
def test_a_cut_off_call_is_open_until_it_is_settled(stored, took_effect):
    chat = stored.chat(Clerk, "cut_off", "Noted.")
    [cut_off] = chat.open_calls()
    assert [cut_off.id] == stored.world.keys
    assert (cut_off.tool, cut_off.arguments, cut_off.end) == ("pay", {"order": "17"}, "unknown")
    chat.settle(cut_off.id, took_effect=took_effect, actor="ops")
    assert chat.resume().text == "Noted."
    assert chat.open_calls() == []
    assert stored.world.effects == ["17"]


def test_only_the_calls_that_were_cut_off_are_open(stored):
    graph = flat_graph(stored.saver, World())
    with_open_calls = [name for name in stored.facts if graph.open_calls(config(name))]
    assert with_open_calls == ["cut_off", "cut_off_idempotent"]


def test_an_approved_repeat_has_the_cut_off_calls_key(stored):
    chat = stored.chat(Clerk, "cut_off", call("pay", order="17"), "Paid.")
    chat.resume()
    answer(chat, Approve())
    first, second = stored.world.keys
    assert first == second
    assert stored.seen("paid") == ["17"]


def test_a_cut_off_idempotent_call_runs_again_with_its_key(stored):
    chat = stored.chat(Clerk, "cut_off_idempotent", "Paid.")
    assert chat.resume().text == "Paid."
    first, second = stored.world.keys
    assert first == second
    assert stored.seen("paid") == ["17"]


@pytest.mark.parametrize("name", ["late", "late_and_continued"])
def test_a_late_results_write_counts_once(stored, name):
    chat = stored.chat(Clerk, name, "Yes.", "Yes.")
    for text in ("Is it paid?", "Really?"):
        chat.send(text)
        assert stored.world.effects == stored.seen("paid") == ["17"]


def test_a_tool_keeps_its_first_answer_and_takes_its_second(stored):
    chat = stored.chat(Clerk, "second_question", "It is booked.")
    assert [request.value for request in chat.pending()] == ["Which day?"]
    assert answer(chat, "Monday").text == "It is booked."
    assert stored.world.effects == ["label", "17 to Visa on Monday"]
    assert stored.seen("paid") == ["17 to Visa on Monday"]


def test_a_fork_goes_on_from_its_own_pause(stored):
    thread = stored.open("fork")
    before = list(stored.world.effects)
    assert flat_graph(stored.saver, stored.world).invoke(Command(resume="yes"), thread) == {
        "log": ["start", "reserve", "edited", "yes", "ship"],
        "total": 4623,
    }
    assert stored.world.effects == [*before, "ship"]


def test_a_paused_wrapper_writes_what_its_child_wrote(stored):
    thread = stored.open("wrapper")
    assert wrapper_graph(stored.saver, stored.world).invoke(Command(resume="yes"), thread) == {
        "log": ["start", "reserve", "yes", "ship"],
        "total": 623,
    }
    assert stored.world.effects == ["reserve", "confirm", "ship"]


@pytest.mark.parametrize(
    ("name", "build"), [("finished_child", finished_child_graph), ("once_output", once_graph)]
)
def test_a_stored_output_still_stands_for_its_childs_writes(stored, name, build):
    thread = stored.open(name)
    assert build(stored.saver, stored.world).invoke(Command(resume="yes"), thread) == {
        "log": ["start", "reserve", "ship"],
        "total": 620,
    }
    assert stored.world.effects == ["reserve", "ship"]


def answered_calls(state):
    return [message.tool_call_id for message in state["messages"] if message.role == "tool"]


def test_a_paused_tool_node_runs_only_the_call_that_waited(stored):
    thread = stored.open("tool_node")
    approval = Command(resume=Approve(), actor="ops", role="operator")
    state = tool_graph(stored.saver).invoke(approval, thread, context=stored.world)
    assert answered_calls(state) == ["a", "b"]
    assert stored.world.effects == state["paid"] == ["17", "18"]


def test_a_cancelled_tool_nodes_calls_are_answered_once(stored):
    thread = stored.open("cancelled_tool_node")
    graph = tool_graph(stored.saver)
    for text in ("Hello?", "Still there?"):
        state = graph.invoke({"messages": [HumanMessage(text)]}, thread, context=stored.world)
        assert [message.role for message in state["messages"][:3]] == ["assistant", "tool", "tool"]
        assert answered_calls(state) == ["a", "b"]
        assert stored.world.effects == state["paid"] == ["17"]
