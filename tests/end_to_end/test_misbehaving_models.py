"""Whatever a model says, and whatever is done to the chat meanwhile, the guarantees hold."""

import json
import random
from collections import Counter
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from handoffgraph import (
    Agent,
    Approve,
    Limits,
    ModelError,
    Reject,
    RunCancelledError,
    Supervisor,
    ToolCall,
    ToolContext,
    interrupt,
    tool,
)
from handoffgraph.demo.refund_desk import Desk, Eligibility, Refunds, Shop, Verdict
from handoffgraph.testing import FunctionModel, call, say

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
SEEDS = st.integers(0, 2**32)
BROKEN = ["", "{", "[]", "null", '{"note": 7', '{"nonsense": 1}']
NAMES = ["top", "solo", "peer", "lead", "left", "right"]


def dice(seed, request, asked):
    """Seeded for each agent and task, so that the order of parallel calls does not matter."""
    asked[key := (request.agent, request.task)] += 1
    return random.Random(f"{seed} {key} {asked[key]}")


class Wild:
    def __init__(self, seed, ping_pong):
        self.seed, self.ping_pong, self.calm, self.asked = seed, ping_pong, False, Counter()

    async def reply(self, request):
        if self.calm:
            return "Calm."
        rng = dice(self.seed, request, self.asked)
        names = [spec.name for spec in request.tools]
        transfers = [name for name in names if name.startswith("transfer_to_")]
        if self.ping_pong and transfers:
            return call(rng.choice(transfers), reason="Yours.")
        if rng.random() < 0.25:
            return rng.choice(["Words.", "Words.", "Words.", "", ModelError("SECRET-model")])
        pool = [*names, *transfers, "invented", "no such tool!", "transfer_to_nobody"]
        calls = [self.call(rng, rng.choice(pool), request.agent) for _ in range(rng.randint(1, 4))]
        return [rng.choice(["", "One moment."]), *calls]

    def call(self, rng, name, agent):
        key = {"ask": "task", "transfer": "reason"}.get(name.partition("_")[0], "note")
        value = f"PRIVATE-{agent}" if key == "note" else f"Job {rng.randrange(1000)}"
        text = rng.choice(BROKEN) if rng.random() < 0.15 else json.dumps({key: value})
        return ToolCall(rng.choice(["", "same", "same", "other"]), name, text)


def nested_team(model, limits, paid):
    @tool(idempotent=True)
    async def look(ctx: ToolContext, note: str) -> str:
        return f"PRIVATE-{ctx.agent}"

    @tool(approval=True)
    async def pay(ctx: ToolContext, note: str) -> str:
        paid.append((ctx.idempotency_key, ctx.approved_by))
        return f"PRIVATE-{ctx.agent}"

    @tool
    async def confirm(note: str) -> str:
        return interrupt("Sure?")

    @tool
    async def explode(note: str) -> str:
        raise RuntimeError("SECRET-tool")

    def make(cls, name, **options):
        return cls(name=name, description=name, tools=(look, pay, confirm, explode), **options)

    inner = (make(Agent, "left", handoffs=("right",)), make(Agent, "right", handoffs=("left",)))
    peer = make(Agent, "peer", handoffs=("lead",), remember=True)
    members = (
        make(Agent, "solo", forward=True, limits=Limits(model_calls=3)),
        peer,
        make(Supervisor, "lead", agents=inner, handoffs=("left", peer), delegates=inner),
    )
    moves = {"handoffs": ("peer", "lead"), "delegates": members}
    return make(Supervisor, "top", agents=members, model=model, limits=limits, **moves)


def decide(request, approve):
    if request.arguments is None:
        return "Yes."
    return Approve() if approve else Reject("No.")


def act(chat, action):
    """Do one thing that a customer or an operator can do, and return the events that it caused."""
    pending, operator = chat.pending(), {"actor": "ops", "role": "operator"}
    if action == "cancel":
        chat.cancel()
        return []
    if action == "abandon":  # cancel a turn while it runs
        events = chat.stream("Go.", if_paused="cancel")
        first = next(events)
        chat.cancel()
        return [first, *events]
    if pending and action in ("approve", "approve_one", "reject"):
        chosen = pending[:1] if action == "approve_one" else pending
        answers = {each.id: decide(each, action != "reject") for each in chosen}
        events = list(chat.stream(answers, **operator))
    else:
        events = list(chat.stream("Go.", if_paused="queue" if action == "queue" else "cancel"))
    assert events[-1].type == "done"
    assert (events[-1].status == "paused") == bool(chat.pending())
    return events


ACTIONS = ["approve", "approve_one", "reject", "send", "queue", "cancel"]
LIMITS = st.builds(
    Limits,
    model_calls=st.sampled_from([20, 8, 3, 1]),
    handoffs=st.sampled_from([12, 2, 0]),
    tool_calls=st.sampled_from([None, 3]),
    tokens=st.sampled_from([None, None, 600]),
    concurrency=st.sampled_from([None, 1, 2]),
)


@seeded
@given(
    seed=SEEDS,
    ping_pong=st.sampled_from([False, False, False, True]),
    limits=LIMITS,
    actions=st.lists(st.sampled_from([*ACTIONS, "abandon"]), min_size=3, max_size=8),
)
def test_a_nested_team_survives_a_badly_behaved_model(seed, ping_pong, limits, actions):
    wild, paid, seen = Wild(seed, ping_pong), [], []
    model = FunctionModel(wild.reply)
    chat = nested_team(model, limits, paid).chat()
    for action in actions:
        with suppress(ModelError, *([RunCancelledError] if action == "abandon" else [])):
            seen += act(chat, action)

    wild.calm = True
    reply = chat.send("Still there?", if_paused="cancel")
    assert (reply.status, reply.text, chat.pending()) == ("done", "Calm.", [])
    model.assert_done()  # the model has checked that each request is well paired
    chat.checkpointer.verify(chat.thread_id)

    assert len(set(paid)) == len(paid)
    assert all(approver == "ops" for _, approver in paid)
    public = repr([seen, chat.events(depth=2), chat.history()])
    assert "PRIVATE" not in public
    assert "SECRET" not in public
    for request in model.requests:
        text = repr(request.messages)
        assert "SECRET" not in text
        assert {name for name in NAMES if f"PRIVATE-{name}" in text} <= {request.agent}


class Ledger(dict):
    """Keeps every payment, where a dict would hide a second one."""

    def __init__(self):
        self.paid = []

    def __setitem__(self, order_id, cents):
        self.paid.append(order_id)
        super().__setitem__(order_id, cents)


ORDERS = ["17", "17", "17", "20", "20", "18", "19", "404"]
DESK_ACTIONS = [*ACTIONS, "approve", "approve", "approve", "17", "20", "18", "404"]


def swindler(seed):
    asked = Counter()

    async def reply(request):
        rng = dice(seed, request, asked)
        if rng.random() < (0.7 if request.output else 0.15):
            verdict = Verdict(order_id=rng.choice(ORDERS), eligible=rng.random() < 0.8, reason="")
            return say(verdict)  # often a lie, and agents other than eligibility forge it too
        names = [*(spec.name for spec in request.tools), "refund"]
        keys = {"ask": "task", "transfer": "reason"}
        calls = [
            call(name, **{keys.get(name.partition("_")[0], "order_id"): rng.choice(ORDERS)})
            for name in rng.choices(names, k=rng.randint(1, 3))
        ]
        return calls * rng.randint(1, 2)  # the same payment twice, side by side

    return FunctionModel(reply)


def run_desk(seed, actions):
    shop = Shop(refunds=Ledger())
    shop.orders["20"] = shop.orders["17"]  # within the policy, so only a verdict holds it back
    gullible = Eligibility(
        after_model=lambda ctx, message: None
    )  # so lies reach the refund's check
    desk = Desk(model=swindler(seed), agents=(gullible, Refunds), limits=Limits(model_calls=12))
    chat = desk.chat(context=shop)
    for action in actions:
        with suppress(ModelError):
            if action in ORDERS and (pending := chat.pending()):  # the operator edits the order
                edits = {each.id: Approve({"order_id": action}) for each in pending}
                chat.resume(edits, actor="ops", role="operator")
            else:
                act(chat, action)
    return shop.refunds.paid, chat.checkpointer.audit(chat.thread_id, content=True)


def test_the_desk_pays_only_orders_that_passed_and_each_once():
    payments = []

    @seeded
    @given(SEEDS, st.lists(st.sampled_from(DESK_ACTIONS), min_size=4, max_size=8))
    def holds(seed, actions):
        paid, journal = run_desk(seed, actions)
        passed, started = set(), set()
        for entry in journal:
            if (entry.kind, entry.name) == ("result", "eligibility"):
                verdict = entry.content.get("output")
                passed |= {verdict["order_id"]} if verdict and verdict["eligible"] else set()
            elif (entry.kind, entry.name) == ("tool_start", "refund"):
                started.add(entry.content["arguments"]["order_id"])
                assert started <= passed
                assert entry.actor == "ops"
        assert set(paid) <= started & {"17", "20"}
        assert len(paid) == len(set(paid))
        payments.extend(paid)

    holds()
    assert set(payments) == {"17", "20"}  # a desk that never paid would prove nothing
