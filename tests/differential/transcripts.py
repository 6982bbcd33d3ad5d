"""Run one seeded script on a library, and write down all that it shows, less ids and times."""

import random
import re
from itertools import takewhile
from types import SimpleNamespace

from random_graphs import is_child, make

ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{21,32}|[0-9a-f]{16}")
THREAD = {"configurable": {"thread_id": "t"}}


class ChildLog(list):
    """A child's update holds its writes here, and the whole shared key on LangGraph."""


class Script:
    def __init__(self, api, seed):
        self.api, self.rng = api, random.Random(f"script {seed}")
        self.graph, self.names = make(api, seed)
        self.ids, self.seen, self.answered = {}, [], set()

    def play(self):
        rng = self.rng
        if rng.random() < 0.1:
            # At least 4, because here the limit also bounds the depth of nesting.
            return self.run({"log": ["in"]}, THREAD | {"recursion_limit": rng.randint(4, 7)}, False)
        if rng.random() < 0.1:
            # No forks follow: LangGraph cannot infer as_node on a fork where no node has run.
            self.edit()
            return self.history(THREAD)
        self.finish({"log": ["in"], "last0": "in"})
        for _ in range(rng.randint(0, 2)):
            if self.graph.get_state(THREAD).next:
                break
            rng.choice([self.again, self.replay, self.fork, self.edit])()
        self.history(THREAD)

    def again(self):
        self.finish({"log": [f"in{len(self.seen)}"]})

    def replay(self):
        self.finish(None, self.past().config)

    def fork(self):
        self.edit(self.past().config)

    def past(self):
        """Not the latest: naming that continues the thread here, and forks it on LangGraph."""
        return self.rng.choice(list(self.graph.get_state_history(THREAD))[1:])

    def edit(self, config=THREAD):
        if made := self.update(config, self.rng.choice([None, self.rng.choice(self.names)])):
            self.finish(None, self.rng.choice([made, THREAD]))

    def update(self, config, as_node):
        as_node = as_node or self.sole_worker(config)
        values = {"log": [f"edit{len(self.seen)}"], "trail0": ["edit"]}
        made = self.attempt(lambda: self.graph.update_state(config, values, as_node))
        self.note(f"update_state as {as_node}", made)
        self.note("state", self.graph.get_state(THREAD))
        return made if isinstance(made, dict) else None

    def sole_worker(self, config):
        """After a step of only `Send`s, LangGraph infers their sender, and so sends them again."""
        state = self.graph.get_state(config)
        while state.parent_config and state.metadata["source"] != "loop":
            state = self.graph.get_state(state.parent_config)
        ran = self.graph.get_state(state.parent_config).tasks if state.parent_config else ()
        return ran[0].name if {task.path[0] for task in ran} == {"__pregel_push"} else None

    def finish(self, input, config=THREAD):
        """Run, and go on past each pause, answering all that wait."""
        self.answered = set()
        for _ in range(50):
            state = self.run(input, config, self.rng.random() < 0.5)
            if not state or not state.next:
                return
            answers = {pause.id: f"yes {pause.value}" for pause in state.interrupts}
            if self.api.__name__ == "langgraph":
                self.answered |= {pause.value for pause in state.interrupts}
            input, config = self.api.Command(resume=answers) if answers else None, THREAD
            # On LangGraph a bare answer into a child can also answer a later pause there.
            if (
                len(answers) == len(state.tasks) == 1
                and not state.tasks[0].state
                and self.rng.random() < 0.5
            ):
                input = self.api.Command(resume="yes")
            # An edit beside a task that has begun keeps that task here, and drops it on LangGraph.
            if self.rng.random() < 0.2 and not any(map(has_begun, state.tasks)):
                self.update(THREAD, None)

    def run(self, input, config, subgraphs):
        how = self.rng.choice(["invoke", "stream", "stream"])
        call = self.stream if how == "stream" else self.invoke
        outcome = self.attempt(lambda: call(input, config, subgraphs))
        self.note(f"{how} {type(input).__name__}", outcome)
        state = self.pending(self.graph.get_state(THREAD, subgraphs=subgraphs))
        if isinstance(outcome, str):
            self.note("values", state.values)  # the tasks hold errors, which are strings here
            return None
        self.note("state", state)
        return state

    def pending(self, state):
        """Drop the answered pauses that LangGraph's latest state still lists."""
        tasks = []
        for task in state.tasks:
            waiting = tuple(p for p in task.interrupts if p.value not in self.answered)
            inner = self.pending(task.state) if hasattr(task.state, "tasks") else task.state
            tasks.append(task._replace(interrupts=waiting, state=inner))
        pauses = tuple(pause for task in tasks for pause in task.interrupts)
        return state._replace(tasks=tuple(tasks), interrupts=pauses)

    def invoke(self, input, config, _):
        # Every run here has the strongest durability, so LangGraph is asked for it too.
        return self.graph.invoke(input, config, durability="sync")

    def stream(self, input, config, subgraphs):
        """Each namespace's chunks. Those of parallel tasks come in any order, and so are sorted."""
        modes, spaces = ["values", "updates"], {}
        for *space, mode, chunk in self.graph.stream(
            input, config, stream_mode=modes, subgraphs=subgraphs, durability="sync"
        ):
            spaces.setdefault(space[0] if space else (), []).append((mode, chunk))
        found = [([ID.sub("id", n) for n in ns], in_order(chunks)) for ns, chunks in spaces.items()]
        return sorted(found, key=lambda each: (each[0], ID.sub("", repr(first_values(each[1])))))

    def history(self, config):
        states = list(self.graph.get_state_history(config))
        self.note("history", states[::-1])
        if children := [task.state for state in states for task in state.tasks if task.state]:
            self.history(self.rng.choice(children))

    def attempt(self, call):
        try:
            return call()
        except (self.api.GraphRecursionError, self.api.InvalidUpdateError) as error:
            return type(error).__name__

    def note(self, what, value):
        self.seen.append((what, self.plain(value)))

    def plain(self, value):
        """Ids become numbers in the order met, so that which ids are equal is still compared."""
        if isinstance(value, str):
            return ID.sub(lambda id: f"<{self.ids.setdefault(id[0], len(self.ids))}>", value)
        if isinstance(value, self.api.Interrupt):
            # Two pauses of one task share an id on LangGraph. Here each has its own.
            return {"pause": value.value, "id": bool(ID.fullmatch(value.id))}
        if hasattr(value, "_asdict"):
            fields = value._asdict()
            if "created_at" in fields:
                fields["created_at"] = bool(value.created_at)
            elif is_child(value.name):
                fields["result"] = of_child(value.result)
            return self.plain(fields)
        if isinstance(value, dict):
            # LangGraph leaves its saver in the config of a child that has not begun.
            items = sorted(value.items(), key=lambda item: ID.sub("", item[0]))
            return {
                self.plain(key): self.plain(item)
                for key, item in items
                if key != "__pregel_checkpointer"
            }
        if isinstance(value, list | tuple) and value and isinstance(value[0], self.api.Interrupt):
            value = type(value)(sorted(value, key=lambda pause: pause.value))  # parallel tasks race
        if isinstance(value, list | tuple):
            return type(value)(map(self.plain, value))
        return value


def has_begun(task):
    return task.interrupts or task.result is not None or task.state


def of_child(update):
    return None if update is None else update | {"log": ChildLog(update.get("log", []))}


def first_values(chunks):
    return next((sorted(chunk.items()) for mode, chunk in chunks if mode == "values"), [])


def in_order(chunks):
    steps = [[]]
    for mode, chunk in chunks:
        if mode == "values" and "__interrupt__" not in chunk:
            steps += [[(mode, chunk)], []]
        elif mode == "updates":
            chunk = {k: of_child(v or {}) if is_child(k) else v for k, v in chunk.items()}
            steps[-1].append((mode, chunk))
        else:
            steps[-1].append((mode, chunk))
    return [each for step in steps for each in sorted(step, key=sort_key)]


def sort_key(each):
    mode, chunk = each
    if "__interrupt__" in chunk:
        return 1, mode, sorted(pause.value for pause in chunk["__interrupt__"])
    name, update = next(iter(chunk.items()))
    return 0, name, update["log"] if isinstance(update, dict) else []


def difference(theirs, ours, where=""):
    """The first place where two transcripts differ, or None."""
    if isinstance(theirs, ChildLog) and isinstance(ours, ChildLog):
        theirs, ours = theirs[len(theirs) - len(set(ours)) :], list(dict.fromkeys(ours))
    if type(theirs) is type(ours) is dict and theirs.keys() == ours.keys():
        parts = [(theirs[key], ours[key], f"{where}.{key}") for key in theirs]
    elif type(theirs) is type(ours) and type(ours) in (list, tuple) and len(theirs) == len(ours):
        parts = [(*pair, f"{where}[{i}]") for i, pair in enumerate(zip(theirs, ours, strict=True))]
    elif type(theirs) is type(ours) is list:
        pairs = zip(theirs, ours, strict=False)
        same = len(list(takewhile(lambda pair: not difference(*pair), pairs)))
        return f"{where}[{same}:]\n  LangGraph: {theirs[same:]}\n  ours:      {ours[same:]}"
    else:
        return None if theirs == ours else f"{where}\n  LangGraph: {theirs}\n  ours:      {ours}"
    return next(filter(None, (difference(*part) for part in parts)), None)


def libraries():
    from langgraph import errors, graph, types
    from langgraph.checkpoint import memory

    import handoffgraph

    theirs = {
        graph: ["StateGraph", "START", "END"],
        types: ["Command", "Send", "Interrupt", "interrupt"],
        errors: ["GraphRecursionError", "InvalidUpdateError"],
        memory: ["InMemorySaver"],
    }
    names = {name: getattr(module, name) for module, names in theirs.items() for name in names}
    return SimpleNamespace(__name__="langgraph", **names), handoffgraph


def compare(seed):
    """How the two libraries differ on this seed, or None."""
    theirs, ours = scripts = [Script(api, seed) for api in libraries()]
    for script in scripts:
        try:
            script.play()
        except Exception as error:
            return f"seed {seed}: {script.api.__name__} raised {error!r}"
    done = []
    for (what, a), (mine, b) in zip(
        [*theirs.seen, ("end", None)], [*ours.seen, ("end", None)], strict=False
    ):
        done.append(what)
        if found := difference(what, mine) or difference(a, b):
            return f"seed {seed}, after {', '.join(d for d in done if d != 'state')}: {what}{found}"
    return None
