"""`Chat.view`, a page at a time."""

import pytest

from handoffgraph import Agent, InvalidInputError, SqliteSaver, tool
from handoffgraph.testing import FunctionModel, call


@tool(approval=True)
def pay() -> str:
    return "Paid."


def step(request):
    text = request.messages[-1].text
    return call("pay") if text == "pay" else f"re {text}"


@pytest.fixture
def chat(saver):
    chat = Agent(tools=[pay], model=FunctionModel(step)).chat("t", saver)
    chat.import_history([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}])
    for number in range(6):
        chat.send(str(number), message_id=f"m{number}" if number % 2 else None)
    return chat


@pytest.mark.parametrize("limit", [1, 2, 3, 14, 15])
def test_pages_add_up_to_the_whole_view(chat, limit):
    chat.send("pay")
    chat.send("later", message_id="queued", if_paused="queue")
    whole = chat.view()
    page = chat.view(limit=limit)
    assert (len(page.messages), page.queued, page.pauses) == (limit + 1, 1, whole.pauses)
    messages = page.messages
    while page.earlier:
        page = chat.view(limit=limit, before=page.earlier)
        messages = page.messages + messages
    assert (messages, whole.earlier) == (whole.messages, None)


def test_a_view_reaches_back_to_the_messages_that_it_must_include(chat):
    whole = chat.view().messages
    assert chat.view(limit=2, including=["m3", "unknown", "m1"]).messages == whole[4:]
    assert chat.view(limit=2, including=[whole[3].id]).messages == whole[3:]
    assert chat.view(limit=2, including=["unknown"]).messages == whole[-2:]


@pytest.mark.parametrize(
    "options",
    [
        {"limit": 0},
        {"limit": "2"},
        {"before": "m1"},
        {"before": "9.none"},
        {"before": 3},
        {"including": "m1"},
    ],
)
def test_a_page_that_cannot_be_given_is_refused(chat, options):
    with pytest.raises(InvalidInputError):
        chat.view(**options)


def test_a_page_reads_as_little_wherever_it_lies(monkeypatch, tmp_path):
    agent = Agent(model=FunctionModel(step))
    with SqliteSaver(tmp_path / "a.db") as saver:
        chat = agent.chat("t", saver)
        for number in range(300):
            chat.send(str(number), message_id=f"m{number}")
        cursor = chat.view(limit=580).earlier
        entries = saver.thread("t").entries

    for before, first in [(None, "m295"), (cursor, "m5")]:
        with SqliteSaver(tmp_path / "a.db") as saver:
            counts = []

            def counting(*arguments, read=saver.store.read, counts=counts):
                found = read(*arguments)
                counts.append(len(found[0]))
                return found

            monkeypatch.setattr(saver.store, "read", counting)
            assert agent.chat("t", saver).view(limit=10, before=before).messages[0].id == first
            assert sum(counts) < entries / 3
