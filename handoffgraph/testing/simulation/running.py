"""`simulate`: many chats against a simulated customer, a few at a time."""

from __future__ import annotations

import asyncio
import copy
import inspect
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ...agents import Agent, Chat, Model, all_calls, masks_of, records
from ...core import (
    InMemorySaver,
    InvalidInputError,
    Saver,
    indexable,
    journals_of,
    masked,
    masking,
    on_loop,
    run_sync,
    sum_usage,
    takes,
)
from ..clock import RunningClock
from ..faults import Drawn, Faults, FaultyChat
from .cases import JUDGED_ENDINGS, Case, as_cases
from .conversation import Conversation
from .customer import Customer
from .fitting import require_fit
from .hooks import make
from .invariants import broken_invariants
from .judging import provider_failures, run_check, unmet_expectations
from .people import People
from .reports import CaseResult, Report, SimulationInterrupted
from .storing import copy_thread
from .trials import Trial, thread_of

_Cases = Iterable[Case | Mapping[str, Any] | str]
_LONGEST_REASON = 400


def simulate(
    make_agent: Callable[..., Any],
    cases: _Cases,
    *,
    user: Model | Callable[..., Any] | None = None,
    check: Callable[[Trial], Any] | None = None,
    trials: int = 1,
    context: Callable[..., Any] | None = None,
    answer: Callable[..., Any] | None = None,
    staff: Callable[[Trial], Any] | None = None,
    max_turns: int = 20,
    concurrency: int = 8,
    faults: Faults | bool | None = None,
    checkpointer: Saver | None = None,
    on_trial: Callable[[Trial], Any] | None = None,
) -> Report:
    """Run each case several times against a simulated customer, and report how often it passed.

    A trial passes if its chat ends well, the invariants hold, the case's `expect` is met and
    `check` agrees. Tools really run, so give the desk a context of fakes.

    Any of the functions may be async. Those that make something for a trial are given its `Case`
    if they need an argument, unless they are classes.

    Args:
        make_agent: Makes a new agent for each trial: `lambda: Desk(model=model)`.
        cases: Each is a `Case`, a dict of its fields, or a goal.
        user: The model that plays the customer, or a function that makes one for each trial. With
            None, the customer says only each case's `opening`.
        check: Takes the `Trial` when its chat has ended, and asserts or returns a bool. If it does
            anything else, the trial is not judged.
        trials: How many times to run each case.
        context: Makes a new context for each trial. By default it is a deep copy of the case's.
        answer: Takes each `Request` that is not the customer's, and the `Trial` if it has room for
            that. It returns the answer or the signal's value, or None to leave it to the case's
            `answers`. Failing that, an approval is rejected, and anything else expires at once or,
            if it has no deadline, ends the chat.
        staff: Takes the `Trial` whenever its chat waits for staff, and acts on `trial.chat`.
            Without it, a transfer to staff ends the chat.
        max_turns: How many times the customer may write or answer.
        concurrency: How many trials run at once.
        faults: True or a `Faults`, to inject crashes and lost replies.
        checkpointer: The saver that gets each trial's thread when it ends. By default, a new one in
            memory.
        on_trial: Takes each `Trial` once it is judged and stored, one at a time.

    Returns:
        The report. Failures are in it, and are not raised.

    Raises:
        InvalidInputError: An argument or a case cannot be used, or a case names a tool that the
            team lacks. No model has been called.
        SimulationInterrupted: Ctrl-C was pressed. It has the report so far.
        Exception: Whatever `on_trial`, or a function that makes something for a trial, raised.
    """
    run = _Run(**locals())
    try:
        return run_sync(run.on_a_loop())
    except KeyboardInterrupt:
        raise SimulationInterrupted(run.report()) from None


async def asimulate(
    make_agent: Callable[..., Any],
    cases: _Cases,
    *,
    user: Model | Callable[..., Any] | None = None,
    check: Callable[[Trial], Any] | None = None,
    trials: int = 1,
    context: Callable[..., Any] | None = None,
    answer: Callable[..., Any] | None = None,
    staff: Callable[[Trial], Any] | None = None,
    max_turns: int = 20,
    concurrency: int = 8,
    faults: Faults | bool | None = None,
    checkpointer: Saver | None = None,
    on_trial: Callable[[Trial], Any] | None = None,
) -> Report:
    """The async form of `simulate`. If it is cancelled, `on_trial` has had the finished trials."""
    return await _Run(**locals()).on_a_loop()


@dataclass
class _Run:
    """What `simulate` was given, and the trials that have finished."""

    make_agent: Callable[..., Any]
    cases: _Cases
    user: Model | Callable[..., Any] | None
    check: Callable[[Trial], Any] | None
    trials: int
    context: Callable[..., Any] | None
    answer: Callable[..., Any] | None
    staff: Callable[[Trial], Any] | None
    max_turns: int
    concurrency: int
    faults: Faults | bool | None
    checkpointer: Saver | None
    on_trial: Callable[[Trial], Any] | None
    _telling: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self._cases = as_cases(self.cases)
        self._check_arguments()
        self._faults = Faults() if self.faults is True else self.faults
        self._saver = InMemorySaver() if self.checkpointer is None else self.checkpointer
        self._id = f"sim-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
        self._first_agents: dict[str, Agent] = {}
        self._finished: dict[str, list[Trial]] = {case.id: [] for case in self._cases}

    def _check_arguments(self) -> None:
        if isinstance(self.make_agent, Agent) or not callable(self.make_agent):
            raise InvalidInputError(
                "Each trial needs a new agent. Pass what makes one: lambda: Desk(model=...)."
            )
        if not (self.context is None or callable(self.context)):
            raise InvalidInputError(
                "Each trial needs a new context. Pass what makes one: context=Bank."
            )
        for name in ("trials", "max_turns", "concurrency"):
            count = getattr(self, name)
            if type(count) is not int or count < 1:
                raise InvalidInputError(f"{name} is {count!r}. Give a whole number of 1 or more.")
        for name in ("check", "staff", "on_trial"):
            hook = getattr(self, name)
            if not (hook is None or (callable(hook) and takes(hook, 1))):
                raise InvalidInputError(f"{name} must be a function of one argument, the Trial.")
        if not (self.answer is None or callable(self.answer)):
            raise InvalidInputError("answer must be a function that takes a Request.")
        if not isinstance(self.faults, Faults | bool | None):
            raise InvalidInputError("faults must be True, or such as Faults(crash=0.1, seed=7).")
        if not isinstance(self.checkpointer, Saver | None):
            raise InvalidInputError("The checkpointer must be a saver, such as SqliteSaver(path).")
        self._check_user()

    def _check_user(self) -> None:
        if self.user is not None:
            if not (isinstance(self.user, Model) or callable(self.user)):
                raise InvalidInputError("user must be a model, such as OpenAIModel(name).")
            return
        for case in self._cases:
            if not case.opening:
                raise InvalidInputError(
                    f"Nobody plays the customer of case {case.id!r}. Pass a model as user=, or "
                    "give the case an opening."
                )

    def report(self) -> Report:
        """Return the report of the trials that have finished."""
        results = []
        for case in self._cases:
            trials = sorted(self._finished[case.id], key=lambda trial: trial.number)
            results.append(CaseResult(case, trials, self.trials))
        return Report(self._id, results, self._saver)

    async def on_a_loop(self) -> Report:
        """Run all the trials, for a sync caller or an async one."""
        await on_loop(self._run_all())
        return self.report()

    async def _run_all(self) -> None:
        """Run every case's first trial before any second, so that a stopped run is a fair one."""
        for case in self._cases:
            await self._prepare(case)
        numbers = range(1, self.trials + 1)
        queue = ((place, number) for number in numbers for place in range(len(self._cases)))
        count = min(self.concurrency, self.trials * len(self._cases))
        workers = [asyncio.create_task(self._work(queue)) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _prepare(self, case: Case) -> None:
        """Make the agent of a case's first trial, and raise if the case does not fit it."""
        with _naming(case, 1):
            agent = await self._new_agent(case)
            require_fit(case, agent)
        self._first_agents[case.id] = agent
        await asyncio.sleep(0)

    async def _work(self, queue: Iterator[tuple[int, int]]) -> None:
        for place, number in queue:
            case = self._cases[place]
            with _naming(case, number):
                trial = await self._run_trial(case, number, f"{self._id}-{place + 1}-{number}")
            self._finished[case.id].append(trial)
            if self.on_trial:
                async with self._telling:
                    await _call_here(self.on_trial, trial)
            await asyncio.sleep(0)  # a desk that never waits must not keep a cancel out

    async def _run_trial(self, case: Case, number: int, thread_id: str) -> Trial:
        agent = self._first_agents.pop(case.id, None) or await self._new_agent(case)
        context = await make(self.context, case) if self.context else copy.deepcopy(case.context)

        def open_chat(saver: Saver) -> Chat:
            return agent.chat(thread_id, saver, context, case.metadata, case.shared)

        clock = RunningClock()
        schedule = Drawn(self._faults, f"{case.id} {number}") if self._faults else None
        audit_key = journals_of(self._saver).audit_key
        desk = FaultyChat(open_chat, clock, schedule, asks_again=True, audit_key=audit_key)
        trial = Trial(case, number, thread_id, agent, context, desk.chat)
        customer = Customer(case, await self._new_user(case), trial.transcript)
        people = People(trial, desk.calls, self.answer)
        await Conversation(trial, desk, clock, customer, people, self.staff, self.max_turns).run()

        trial.faults = list(map(str, desk.struck))
        trial.user_usage = sum_usage(customer.usages)
        if thread_of(trial).seq:  # or else the customer's model failed before its first word
            await self._judge(trial, desk, people)
            await self._store(trial, desk)
        return trial

    async def _new_agent(self, case: Case) -> Agent:
        agent = await make(self.make_agent, case)
        if not isinstance(agent, Agent):
            raise InvalidInputError(f"make_agent returned {agent!r}. Have it return an agent.")
        return agent

    async def _new_user(self, case: Case) -> Model | None:
        if self.user is None:
            return None
        is_factory = isinstance(self.user, type) or not isinstance(self.user, Model)
        model = await make(self.user, case) if is_factory else self.user  # type: ignore[arg-type]
        if not isinstance(model, Model):
            raise InvalidInputError(f"user returned {model!r}. Have it return a model.")
        return model

    async def _judge(self, trial: Trial, desk: FaultyChat, people: People) -> None:
        """Fill in what the journal says of a trial, and its problems."""
        thread = thread_of(trial)
        trial.calls = await all_calls(trial.chat)
        model_calls = thread.recorded(records.MODEL_CALL)
        trial.usage = sum_usage([records.usage_of(each) for each in model_calls])
        problems = broken_invariants(trial, thread, desk.calls)
        if trial.ending in JUDGED_ENDINGS:
            problems += unmet_expectations(trial, thread, desk.calls)
            if self.check and (problem := await run_check(self.check, trial)):
                problems.append(problem)
            problems += people.unused_answers()
        trial.problems += problems + provider_failures(model_calls)
        with masking(masks_of(trial.chat)):  # reasons are stored and printed
            trial.problems = [replace(each, text=masked(each.text)) for each in trial.problems]

    async def _store(self, trial: Trial, desk: FaultyChat) -> None:
        """Say in the thread's metadata what came of the trial, and give it to the user's saver."""
        metadata = desk.as_metadata()
        metadata["sim_run"] = self._id
        metadata["sim_case"] = trial.case.id
        metadata["sim_trial"] = trial.number
        metadata["sim_outcome"] = trial.outcome
        if trial.problems:
            metadata["sim_reason"] = _shortened(trial.reason)
        own = trial.chat.checkpointer
        await own.aupdate_metadata(trial.thread_id, metadata, actor="simulation")
        await copy_thread(own, self._saver, trial.thread_id)


@contextmanager
def _naming(case: Case, number: int) -> Iterator[None]:
    """Add to an error the trial that it came from."""
    try:
        yield
    except Exception as error:
        error.add_note(f"In trial {number} of case {case.id!r}.")
        raise


async def _call_here(function: Callable[[Trial], Any], trial: Trial) -> None:
    """Call a function on the event loop's own thread, where a progress bar expects it."""
    result = function(trial)
    if inspect.isawaitable(result):
        await result


def _shortened(reason: str) -> str:
    """Return as much of a reason as an item of metadata holds."""
    reason = reason[:_LONGEST_REASON]
    while not indexable({"reason": reason}):
        reason = reason[: len(reason) * 3 // 4]
    return reason
