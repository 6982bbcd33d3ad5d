import itertools
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from team_kit import desk, results, sent, texts

from handoffgraph import Agent, ContextLengthError, GraphDefinitionError, ModelError, tool
from handoffgraph.testing import FunctionModel, ScriptedModel, call


@tool
def read(size: int) -> str:
    """Read."""
    return "x" * size


def chars(request):
    return sum(map(len, texts(request.messages)))


def holding(most):
    return FunctionModel(lambda r: ContextLengthError("too long") if chars(r) > most else "ok")


def talk(chat, turns):
    return [chat.send(f"message {number} ".ljust(100, ".")) for number in range(turns)]


def test_requests_fit_the_budget_and_grow_only_at_their_end_between_trims(open_chat):
    model = FunctionModel(lambda request: "ok")
    chat = open_chat(Agent(model=model, instructions="Help.", context_tokens=400))
    talk(chat, 30)
    seen = [texts(request.messages) for request in model.requests]
    trims = sum(new[: len(old)] != old for old, new in itertools.pairwise(seen))
    assert 2 <= trims <= 4
    assert max(map(chars, model.requests)) <= 1600
    assert all(each[0] == "Help." and each[1].startswith("message") for each in seen)
    assert len(chat.history()) == 60


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=3), min_size=2, max_size=3))
@pytest.mark.parametrize("delegated", [False, True])
def test_trimming_at_every_size_stays_paired_and_keeps_the_task(delegated, rounds):
    steps = [*([call("read", size=size) for size in sizes] for sizes in rounds), "done"]
    # The schemas alone take 40 tokens, and a message at least 4, so this meets every size.
    for budget in range(40, 400, 4):
        model = ScriptedModel(  # which refuses a request that is not well paired
            ann=steps * 2,
            desk=[call("ask_ann", task="one"), "a", call("ask_ann", task="two"), "b"],
        )
        own = {"tools": (read,), "context_tokens": budget, "instructions": "Help."}
        team = desk(model, ann=own | {"remember": True})
        chat = (team if delegated else Agent(name="ann", model=model, **own)).chat()
        for text in ("first", "second") if delegated else ("one", "two"):
            chat.send(text)
        requests = sent(model, "ann")
        assert len(requests) == 2 * len(steps)
        for number, request in enumerate(requests):
            turn, step = divmod(number, len(steps))
            assert request.messages[0].text == "Help."
            assert request.messages[1].role == "user"
            assert ("one", "two")[turn] in texts(request.messages)
            if step:
                latest = ["x" * size for size in rounds[step - 1]]
                assert results(request)[-len(latest) :] == latest
        if len(results(requests[-1])) == 2 * sum(map(len, rounds)):
            break
    assert 40 < budget < 396


def test_the_users_message_and_a_transfers_reason_outlast_a_long_loop():
    model = ScriptedModel(
        desk=[call("transfer_to_bob", reason="WHY")], bob=[*[call("read", size=400)] * 8, "done"]
    )
    bob = {"tools": (read,), "context_tokens": 500}
    desk(model, bob=bob, handoffs=["bob"]).chat().send("ASK")
    last = model.requests[-1]
    assert last.messages[0].text == "ASK"
    assert "WHY" in last.messages[1].text
    assert len(results(last)) < 8


def test_summaries_build_on_each_other_are_counted_and_never_streamed(open_chat):
    model = FunctionModel(lambda request: "ok")
    writer = FunctionModel(lambda request: f"GIST{len(writer.requests)}")
    chat = open_chat(Agent(model=model, context_tokens=300, summarize=writer))
    events = [event for n in range(16) for event in chat.stream(f"message {n} " + "." * 100)]
    assert "GIST" not in repr(events) + repr(chat.history())
    first, second, *_ = (request.messages[-1].text for request in writer.requests)
    assert "message 0 " in first
    assert "GIST1" in second
    assert "message 0 " not in second
    assert model.requests[-1].messages[0].text.endswith(f"GIST{len(writer.requests)}")
    before = len(writer.requests)
    calls = sum(reply.usage.model_calls for reply in talk(chat, 10))
    assert calls == 10 + len(writer.requests) - before > 10


def test_the_agents_own_model_summarizes_behind_its_guardrail():
    guarded = []
    model = FunctionModel(lambda request: "ok")
    settings = {"context_tokens": 200, "before_model": lambda ctx, request: guarded.append(request)}
    talk(Agent(model=model, summarize=True, **settings).chat(), 10)
    for seen, asked in zip(guarded, model.requests, strict=True):
        if asked.purpose == "summary":  # it is flattened after the guardrail
            assert (seen.purpose, seen.messages[-1].text in asked.messages[-1].text) == (
                "summary",
                True,
            )
        else:
            assert seen == asked
    assert len(guarded) > 10


def test_a_failed_summary_does_not_fail_the_turn():
    writer = FunctionModel(lambda request: ModelError("down"))
    chat = Agent(model=holding(800), context_tokens=200, summarize=writer).chat()
    assert {reply.text for reply in talk(chat, 10)} == {"ok"}
    assert writer.requests


def test_a_request_refused_as_too_long_is_trimmed_and_the_cut_is_kept(open_chat):
    replies = talk(open_chat(Agent(model=holding(1000))), 12)
    assert [reply.usage.model_calls for reply in replies] == [1] * 9 + [2, 1, 1]


def test_a_message_that_can_never_fit_fails_clearly_and_the_chat_goes_on(open_chat):
    model = holding(1000)
    chat = open_chat(Agent(model=model))
    talk(chat, 5)
    with pytest.raises(ContextLengthError, match="Shorten the message"):
        chat.send("y" * 5000)
    assert len(model.requests) <= 5 + 4
    assert chat.send("Sorry.").text == "ok"


def test_a_history_many_times_the_context_still_gets_an_answer():
    chat = Agent(model=holding(300)).chat()
    chat.import_history([{"role": r, "content": "z" * 100} for r in ("user", "assistant") * 50])
    assert chat.send("hi").usage.model_calls == 4


def test_a_long_result_is_cut_for_the_model_and_whole_in_the_journal():
    model = ScriptedModel(call("read", size=500), "ok")
    events = list(
        Agent(model=model, tools=(read,), max_result_chars=10).chat().stream("hi", detail=True)
    )
    assert results(model.requests[1]) == ["x" * 10 + "\n[490 more characters were cut off]"]
    assert "x" * 500 in repr(events)


@pytest.mark.parametrize(
    ("name", "value"),
    [("context_tokens", 0), ("context_tokens", "8k"), ("max_result_chars", -1), ("summarize", "m")],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(GraphDefinitionError, match=name):
        Agent(**{name: value})


def test_a_guardrail_sees_what_is_summarized_with_its_roles():
    class Masking(Agent):
        def before_model(self, ctx, request):
            masked = [
                replace(m, content="[card]") if m.role == "tool" else m for m in request.messages
            ]
            return replace(request, messages=masked)

        @tool
        def card(self):
            return "4242 " * 50

    model = FunctionModel(lambda r: call("card") if r.messages[-1].text == "Hi" else "ok")
    chat = Masking(model=model, context_tokens=400, summarize=True).chat()
    for _ in range(10):
        chat.send("Hi")
    assert any(r.purpose == "summary" and "[card]" in r.messages[-1].text for r in model.requests)
    assert "4242 " not in repr(model.requests)


def test_a_turn_goes_on_whatever_its_summary_s_writer_raises():
    writer = FunctionModel(lambda request: ConnectionError("down"))
    chat = Agent(
        model=FunctionModel(lambda r: "Noted."), context_tokens=200, summarize=writer
    ).chat()
    assert {chat.send(f"Order {n} has not arrived.").text for n in range(20)} == {"Noted."}
    assert writer.requests


def test_a_guardrail_that_drops_messages_leaves_the_summary_its_instructions():
    model = FunctionModel(lambda request: "ok")
    settings = {"before_model": lambda ctx, r: replace(r, messages=r.messages[-2:])}
    talk(Agent(model=model, context_tokens=200, summarize=True, **settings).chat(), 10)
    firsts = [each.messages[0].text for each in model.requests if each.purpose]
    assert firsts and all("Summarize it" in text for text in firsts)


def test_one_huge_message_does_not_take_the_earlier_ones_along(open_chat):
    model = holding(5000)
    chat = open_chat(Agent(model=model))
    chat.send("Refund 17.")
    with pytest.raises(ContextLengthError):
        chat.send("y" * 50_000)
    for text in ("Was it paid?", "Thanks."):
        chat.send(text)
        first, _, note, *_ = texts(model.requests[-1].messages)
        assert (first, "50000 characters is left out" in note) == ("Refund 17.", True)
    assert "y" * 50_000 in texts(chat.history())


def test_nor_does_one_that_is_over_the_whole_budget(open_chat):
    model = holding(10**6)
    chat = open_chat(Agent(model=model, context_tokens=3000))
    for text in ("Refund 17.", "y" * 50_000, "Which order?"):
        chat.send(text)
    first, _, note, _, last = texts(model.requests[-1].messages)
    assert (first, "is left out" in note, last) == ("Refund 17.", True, "Which order?")


def reading(most, *sizes):
    def reply(request):
        if chars(request) > most:
            return ContextLengthError("too long")
        asked = request.messages[-1].text == "Read."
        return [call("read", size=size) for size in sizes] if asked else "ok"

    return FunctionModel(reply)


@pytest.mark.parametrize("budget", [None, 1000])
def test_a_result_larger_than_the_context_is_cut_and_the_rest_is_kept(open_chat, budget):
    model = reading(5000, 90_000, 30)
    chat = open_chat(Agent(model=model, tools=[read], context_tokens=budget))
    assert [chat.send(text).text for text in ("Refund 17.", "Read.")] == ["ok", "ok"]
    answered = model.requests[-1]
    large, small = results(answered)
    assert answered.messages[0].text == "Refund 17."
    assert large.count("x") > 1000
    assert f"{90_000 - large.count('x')} characters are left out here" in large
    assert small == "x" * 30

    calls = len(model.requests)
    chat.send("Thanks.")
    assert len(model.requests) == calls + 1, "the cut is remembered"
    if budget:
        assert calls == 3, "a budget needs no refusal to find the size"


def test_a_result_stays_whole_where_cutting_it_would_not_meet_the_budget():
    model = ScriptedModel(call("read", size=2000), "ok")
    Agent(model=model, tools=[read], context_tokens=1000).chat().send("y" * 5000)
    assert results(model.requests[-1]) == ["x" * 2000]
