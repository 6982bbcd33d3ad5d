"""A turn runs no Python code for each old message of its chat."""

import sys

import pytest
from team_kit import desk

from handoffgraph import AIMessage, ToolCall


class Delegating:
    async def complete(self, request, listener):
        if request.messages[-1].text == "question":
            return AIMessage(tool_calls=[ToolCall("1", "ask_ann", '{"task": "Look."}')])
        return AIMessage("answer")


def lines_run_by_agents(chat):
    """Count the lines that the `agents` package runs in one turn."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        if not frame.f_globals["__name__"].startswith("handoffgraph.agents"):
            return None
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        chat.send("question")
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize(
    "options", [{}, {"context_tokens": 10**6}, {"context_tokens": 400, "summarize": True}]
)
def test_the_agents_work_in_a_turn_does_not_grow_with_the_chat(options):
    chat = desk(Delegating(), ann=options, **options).chat()
    counts = []
    for turns in (80, 120):
        for _ in range(turns):
            chat.send("question")
        counts.append(min(lines_run_by_agents(chat) for _ in range(5)))
    short, long = counts
    assert long < short + 200  # a line for each old message that the member sees would add 240


def test_the_repeat_of_an_old_message_reads_only_the_entries_around_it(reopen):
    team = desk(Delegating())
    chat = team.chat("t", reopen())
    replies = [chat.send("question", message_id=str(number)) for number in range(80)]
    saver = reopen()
    chat = team.chat("t", saver)
    chat.history()
    read = saver.store.read
    counts = []

    def counting(*args, **options):
        entries, head = read(*args, **options)
        counts.append(len(entries))
        return entries, head

    saver.store.read = counting
    again = chat.send("question", message_id="3")
    assert (again, again.seq, again.usage) == (replies[3], replies[3].seq, replies[3].usage)
    assert 0 < sum(counts) < replies[-1].seq / 2
