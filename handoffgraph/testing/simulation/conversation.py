"""One simulated chat, from its first line to its ending."""

from __future__ import annotations

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from ...agents import Chat, Reply, is_unanswered
from ...core import Request
from ..clock import Clock
from ..faults import FaultyChat
from ..pauses import Answered, go_on
from .customer import Customer, Screen
from .hooks import Ended, call_hook
from .people import People
from .trials import Problem, Trial, named, thread_of

_Action = Callable[[Chat], Awaitable[Reply]]

_MOST_ROUNDS = 100
"""How often others may answer in one turn. A tool that polls would otherwise never let it end."""


@dataclass
class Conversation:
    """Passes messages and answers between a desk, its customer and its people."""

    trial: Trial
    desk: FaultyChat
    clock: Clock
    customer: Customer
    people: People
    staff: Callable[[Trial], Any] | None
    max_turns: int
    _screen: Screen = field(default_factory=Screen)
    _answers: dict[object, Any] = field(default_factory=dict)

    async def run(self) -> None:
        """Hold the chat, and note in the trial how it ended."""
        trial = self.trial
        try:
            while (text := await self.customer.write()) is not None:
                await self._turn(text)
            trial.ending = "staff" if await trial.chat.astaff() else "done"
        except Ended as ended:
            trial.ending = ended.ending
            if ended.problem:
                trial.problems.append(ended.problem)

    async def _turn(self, text: str) -> None:
        self._count_turn()
        message_id = f"customer-{self.trial.turns}"

        def send(chat: Chat) -> Awaitable[Reply]:
            return chat.asend(text, message_id=message_id, actor="customer")

        reply = await self._act(send, recovery=send)
        try:
            for rounds in itertools.count(1):
                action = await self._next_action(reply)
                if action is None:
                    return
                if rounds > _MOST_ROUNDS + self.max_turns:
                    said = f"One turn still waited after {rounds - 1} answers and deadlines."
                    raise Ended("max_turns", Problem("ending", said))
                reply = await self._act(action)
        finally:
            self.trial.replies.append(reply)

    def _count_turn(self) -> None:
        if self.trial.turns == self.max_turns:
            self.trial.transcript.pop()  # the desk never gets these words
            said = f"The customer was not done after max_turns={self.max_turns}."
            raise Ended("max_turns", Problem("ending", said))
        self.trial.turns += 1

    async def _act(self, action: _Action, recovery: _Action = Chat.aresume) -> Reply:
        """Have the desk run, and show the customer what came of it."""
        try:
            return await self.desk.run(action, recovery)
        except Exception as error:
            problem = Problem("ending", f"The desk raised {named(error)}", error)
            raise Ended("error", problem) from None
        finally:
            self.trial.chat = self.desk.chat
            await self._look()

    async def _look(self) -> None:
        for text in await self._screen.news(self.trial.chat):
            self.customer.see(text)

    async def _next_action(self, reply: Reply) -> _Action | None:
        """Return what makes the turn go on, or None if it is the customer's move."""
        match reply.status:
            case "limit":
                raise Ended("limit", Problem("ending", f"The desk hit a limit. {reply.reason}"))
            case "paused":
                return await self._end_pauses()
            case "staff":
                return await self._let_staff_act()
        return None

    async def _let_staff_act(self) -> _Action | None:
        if self.staff is None:
            raise Ended("staff")
        await call_hook("staff", self.staff, self.trial)
        await self._look()
        return Chat.aresume if is_unanswered(thread_of(self.trial)) else None

    async def _end_pauses(self) -> _Action:
        """Return the giving of the customer's answers, or if none is due, of everyone else's."""
        requests = await self.trial.chat.apending()
        own = [each for each in requests if each.approver == "user"]
        given: list[Answered] = []
        for request in own or requests:
            answer = await self._answer(request)
            if answer is not None:
                given.append((request, answer))
        if not (given or any(each.expires for each in requests)):
            raise Ended("waiting")
        actor = "customer" if own else "simulation"
        return lambda chat: go_on(chat, requests, given, self.clock, actor)

    async def _answer(self, request: Request) -> Any:
        """Return a request's answer. Nobody is asked again for one that a crash has lost."""
        asked = (request.id, request.time, request.approved_by)
        if asked not in self._answers:
            self._answers[asked] = await self._ask(request)
        return self._answers[asked]

    async def _ask(self, request: Request) -> Any:
        if request.approver != "user":
            return await self.people.answer(request)
        shown = next(each for each in self._screen.pauses if each.id == request.id)
        answer = await self.customer.answer(shown, request.refusal)
        self._count_turn()
        return answer
