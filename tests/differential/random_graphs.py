"""Graphs made from a seed, with whichever library `api` stands for.

They stay clear of the differences that the porting page lists. The one key that children share,
`log`, has an idempotent reducer; every other key is private to its depth; and a node that returns a
`goto` has no edges.
"""

import operator
import random
from typing import Annotated, TypedDict

MAX_DEPTH = 3


def union(current, write):
    return list(dict.fromkeys([*current, *write]))


def state_at(depth):
    keys = {
        "log": Annotated[list, union],
        f"trail{depth}": Annotated[list, operator.add],
        f"last{depth}": str,
    }
    return TypedDict(f"State{depth}", keys)


def is_child(name):
    return name.rpartition("_")[2].startswith("child")


class Maker:
    """One graph: a chain of blocks, each of which starts at a node and returns its last."""

    def __init__(self, api, rng, prefix="g", depth=0):
        self.api, self.rng, self.prefix, self.depth = api, rng, prefix, depth
        self.builder, self.names = api.StateGraph(state_at(depth)), []
        self.trail, self.last = f"trail{depth}", f"last{depth}"

    def compile(self, **options):
        blocks = [self.line, self.branch, self.fan, self.loop, self.send, self.goto]
        at = self.api.START
        for _ in range(self.rng.randint(1, 1 if self.depth else 3)):
            at = self.rng.choice(blocks)(at)
        self.builder.add_edge(at, self.api.END)
        for option in ("interrupt_before", "interrupt_after"):
            if self.rng.random() < 0.12:
                options[option] = [self.rng.choice(self.names)]
        return self.builder.compile(**options)

    def name(self, kind):
        # The letter makes the order of names differ from the order in which nodes are added.
        self.names.append(f"{self.prefix}_{kind}{self.rng.choice('abc')}{len(self.names)}")
        return self.names[-1]

    def node(self, alone=False, **options):
        """A child or a function. Only a node that is `alone` in its step writes the plain key."""
        if self.depth < MAX_DEPTH and self.rng.random() < 0.18:
            name = self.name("child")
            action = Maker(self.api, self.rng, name, self.depth + 1).compile()
            self.builder.add_node(name, action, **options)
            return name
        # On LangGraph a child always writes its shared keys back, so here each writes something.
        return self.function(alone, quiet=not self.depth and self.rng.random() < 0.1, **options)

    def function(self, alone=False, quiet=False, goto=None, **options):
        name, pauses = self.name("node"), self.rng.choices([0, 1, 2], [30, 4, 1])[0]

        def action(state):
            mark = f"{name}@{len(state['log'])}{''.join(state.get(self.trail, [])[:1])}"
            answers = [self.api.interrupt(f"{mark}?{i}") for i in range(pauses)]
            update = {"log": [mark], self.trail: [name, *answers]}
            if alone:
                update[self.last] = mark
            if goto:
                return self.api.Command(update=update, goto=goto(state))
            return None if quiet else update

        self.builder.add_node(name, action, **options)
        return name

    def after(self, source, target):
        self.builder.add_edge(source, target)
        return target

    def meet(self, sources, **options):
        end = self.node(**options)
        for source in sources:
            self.builder.add_edge(source, end)
        return end

    def line(self, at):
        return self.after(at, self.node(alone=True))

    def branch(self, at):
        a, b = self.node(), self.node()
        picks = self.rng.sample([a, b, [b, a]], 3)
        self.builder.add_conditional_edges(at, lambda state: picks[len(state["log"]) % 3], [a, b])
        return self.meet([a, b])

    def fan(self, at):
        """Arms of uneven length, which meet in a join, a deferred node or plain edges."""
        arms = [self.after(at, self.node()) for _ in range(2)]
        if self.rng.random() < 0.6:
            arms[0] = self.after(arms[0], self.node())
        how = self.rng.choice(["join", "defer", "edges"])
        if how == "join":
            return self.after(arms, self.node())
        return self.meet(arms, defer=how == "defer")

    def loop(self, at):
        body, rounds = self.after(at, self.node()), self.rng.randint(1, 2)
        test, out = self.after(body, self.function()), self.node()
        self.builder.add_conditional_edges(
            test,
            lambda state: state[self.trail].count(test) < rounds,
            {True: body, False: out},
        )
        return out

    def send(self, at):
        worker, count = self.node(), self.rng.randint(1, 3)
        beside = [self.node()] if self.rng.random() < 0.4 else []
        key = f"trail{self.depth + is_child(worker)}"

        def scatter(state):
            args = [{"log": state["log"], key: [f"#{i}"]} for i in range(count)]
            return [*(self.api.Send(worker, arg) for arg in args), *beside]

        self.builder.add_conditional_edges(at, scatter, [worker, *beside])
        return self.meet([worker, *beside])

    def goto(self, at):
        ends = (self.node(), self.node())
        self.after(at, self.function(goto=lambda s: ends[len(s["log"]) % 2], destinations=ends))
        return self.meet(ends)


def make(api, seed):
    """The compiled graph, and the names of its own nodes."""
    maker = Maker(api, random.Random(seed))
    return maker.compile(checkpointer=api.InMemorySaver()), maker.names
