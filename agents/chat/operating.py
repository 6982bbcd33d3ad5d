"""The methods of a chat that run no turn, and work on its thread directly in any process."""

from __future__ import annotations

import math
from typing import Any

from ...core import (
    InvalidInputError,
    OpenCall,
    Record,
    Request,
    Thread,
    ThreadReader,
    check_label,
    journals_of,
    run_sync,
)
from ...tools import agent_name
from .. import records
from ..staff import Staff, StaffHold, desk_problem, hold_of
from ..team.settings import is_agent
from . import kinds
from .base import ChatBase


class OperatedChat(ChatBase):
    """The part of `Chat` by which people stop it, see what it waits for, and speak in it."""

    def cancel(self, *, actor: str | None = None, turn: str | None = None) -> bool:
        """Stop the turn that is running, in any process, or close one that is paused or cut off.

        A tool call that has begun may have to finish first, and what it did is kept. Queued
        messages stay queued.

        Args:
            actor: Who the journal says cancelled it.
            turn: The `id` that `view` shows for the user's message whose turn is meant. If another
                turn has begun since, nothing is stopped.

        Returns:
            Whether there was such a turn.

        Raises:
            ThreadBusyError: The running turn did not let go of the thread in time.
        """
        return run_sync(self.acancel(actor=actor, turn=turn))

    async def acancel(self, *, actor: str | None = None, turn: str | None = None) -> bool:
        """The async form of `cancel`."""
        if turn is not None:
            return await self._cancel_turn(turn, actor)
        async with self._graph.hold(self.thread_id, evict=True) as thread:
            return await self._close_turn(thread, actor)

    async def _cancel_turn(self, shown_id: str, actor: str | None) -> bool:
        """Cancel one turn, and spare any messages that wait for the thread behind it."""
        before = await self._read()
        seen = before.seq
        turn = await _latest_turn_if(before, shown_id)
        if not (turn and before.unfinished):
            return False

        async def is_open() -> bool:
            now = await self._read()
            return bool(await _latest_turn_if(now, shown_id)) and now.unfinished

        await journals_of(self.checkpointer).stop_work(self.thread_id, turn.seq, is_open)
        if await is_open():
            async with self._graph.hold(self.thread_id) as thread:
                is_still_latest = await _latest_turn_if(thread, shown_id) is not None
                if is_still_latest and await self._close_turn(thread, actor):
                    return True
        # It has ended, or a message that waited behind it has closed it.
        return await _was_cancelled(await self._read(), turn, seen)

    async def _close_turn(self, thread: Thread, actor: str | None) -> bool:
        turns = self._turns(thread)
        await thread.prefetch(turns.look_back)
        return await turns.close(actor)

    async def _is_latest_turn(self, shown_id: str) -> bool:
        return bool(await _latest_turn_if(await self._read(), shown_id))

    # What waits for a person

    def pending(self) -> list[Request]:
        """Return the requests that wait for an answer.

        They hold tools' arguments, so show a customer the `pauses` of `view` in their place.
        """
        return run_sync(self.apending())

    async def apending(self) -> list[Request]:
        """The async form of `pending`."""
        thread = await self._read()
        return thread.pending()

    def open_calls(self) -> list[OpenCall]:
        """Return the calls that may or may not have taken effect, oldest first.

        They hold tools' arguments, and so are not for customers. `settle` closes one.
        """
        return run_sync(self.aopen_calls())

    async def aopen_calls(self) -> list[OpenCall]:
        """The async form of `open_calls`."""
        return await self._graph.open_calls(self.thread_id)

    def settle(
        self, call_id: str, *, took_effect: bool, actor: str | None = None, note: str = ""
    ) -> None:
        """Close an open call with your word on whether it took effect. The agent is told.

        Args:
            call_id: The `id` of one of `open_calls`.
            took_effect: What you found out, as from the payment provider's records.
            actor: Who the journal says settled it.
            note: Why, for the journal and the agent.

        Raises:
            InvalidInputError: No open call has that id.
            ThreadBusyError: A turn held the thread for the saver's whole `busy_timeout`.
        """
        run_sync(self.asettle(call_id, took_effect=took_effect, actor=actor, note=note))

    async def asettle(
        self, call_id: str, *, took_effect: bool, actor: str | None = None, note: str = ""
    ) -> None:
        """The async form of `settle`."""
        await self._graph.settle(
            self.thread_id, call_id, took_effect=took_effect, actor=actor, note=note
        )

    # Staff

    def take_over(
        self,
        *,
        actor: str,
        desk: str | Staff | None = None,
        exclusive: bool = False,
        during: StaffHold | None = None,
    ) -> StaffHold:
        """Take the chat from the agents, or pick up one that an agent has transferred to staff.

        Any open turn is closed first, as by `cancel`, and queued messages go to staff. From then
        until `hand_back`, no model is called.

        Args:
            actor: Who holds the chat now. The user is never shown this.
            desk: The desk whose inbox lists it. By default it stays at the desk that has it, and
                else is `"operator"`.
            exclusive: Whether to raise if someone else has picked it up, and not take their place.
            during: The hold that is meant, from `staff()`. Raise if it has ended or changed desk.

        Returns:
            How staff hold the chat now.

        Raises:
            NotAllowedError: `exclusive` or `during` refuses it.
            InvalidInputError: The actor or the desk cannot be used.
            ThreadBusyError: The running turn did not let go of the thread in time.
        """
        return run_sync(self.atake_over(actor=actor, desk=desk, exclusive=exclusive, during=during))

    async def atake_over(
        self,
        *,
        actor: str,
        desk: str | Staff | None = None,
        exclusive: bool = False,
        during: StaffHold | None = None,
    ) -> StaffHold:
        """The async form of `take_over`."""
        from . import staffing  # a program with no staff never loads it

        check_label("The actor", actor)
        desk_name = None if desk is None else _desk_name(desk)
        evict = during is None  # an agent that runs has the chat back, and is not theirs to stop
        async with self._graph.hold(self.thread_id, self._metadata, evict) as thread:
            staffing.check_lasts(thread, during)
            return await staffing.take_over(self._turns(thread), actor, desk_name, exclusive)

    def say(
        self,
        text: str,
        *,
        actor: str,
        message_id: str | None = None,
        during: StaffHold | None = None,
    ) -> str:
        """Speak to the user as staff, with or without a takeover. Agents see it as staff's words.

        It waits for a turn that is running, and leaves a paused one as it is. If the chat waits for
        someone to pick it up, `actor` becomes its holder.

        Args:
            text: What the user is told.
            actor: Who the journal says said it. The user is never shown this.
            message_id: An id for the message, which makes the call safe to repeat.
            during: The hold that is meant, from `staff()`. Raise if it has ended or changed desk.

        Returns:
            The message's id.

        Raises:
            InvalidInputError: The text is empty, or the id was used for another text.
            NotAllowedError: `during` refuses it.
            ThreadBusyError: A turn held the thread for the saver's whole `busy_timeout`.
        """
        return run_sync(self.asay(text, actor=actor, message_id=message_id, during=during))

    async def asay(
        self,
        text: str,
        *,
        actor: str,
        message_id: str | None = None,
        during: StaffHold | None = None,
    ) -> str:
        """The async form of `say`."""
        from . import staffing

        check_label("The actor", actor)
        if not (isinstance(text, str) and text.strip()):
            raise InvalidInputError("There is nothing to say. Give some text.")
        if message_id is not None:
            check_label("The message_id", message_id)
        async with self._hold() as thread:
            return await staffing.say(self._turns(thread), text, actor, message_id, during)

    def hand_back(
        self,
        *,
        actor: str,
        to: Any = None,
        note: str = "",
        exclusive: bool = False,
        during: StaffHold | None = None,
    ) -> bool:
        """Return the chat to the agents. They see all that was said when they next run.

        Args:
            actor: Who the journal says handed it back.
            to: The agent that gets it, by name, class or instance: the top one, or any that
                transfers can reach. By default it is the one that last held the chat.
            note: What the agents should know. The user is never shown it.
            exclusive: Whether to raise if someone else has picked the chat up.
            during: The hold that is meant, from `staff()`. Raise if it has ended or changed desk.

        Returns:
            Whether the user still waits for a reply: they wrote to staff, or an agent transferred
            them, and staff have said nothing since. `resume()` then has the agent give one.

        Raises:
            InvalidInputError: Staff do not hold the chat, or that agent cannot or is not enabled.
            NotAllowedError: `exclusive` or `during` refuses it.
        """
        return run_sync(
            self.ahand_back(actor=actor, to=to, note=note, exclusive=exclusive, during=during)
        )

    async def ahand_back(
        self,
        *,
        actor: str,
        to: Any = None,
        note: str = "",
        exclusive: bool = False,
        during: StaffHold | None = None,
    ) -> bool:
        """The async form of `hand_back`."""
        from . import staffing

        check_label("The actor", actor)
        if not isinstance(note, str):
            raise InvalidInputError(f"The note must be text, not {type(note).__name__}.")
        if not (to is None or isinstance(to, str) or is_agent(to)):
            raise InvalidInputError(f"to is {to!r}. Give an agent of the team, or its name.")
        name = None if to is None else agent_name(to)
        async with self._graph.hold(self.thread_id) as thread:
            staffing.check_lasts(thread, during)
            turns = self._turns(thread)
            return await staffing.hand_back(turns, actor, name, note, exclusive, self._context)

    def staff(self) -> StaffHold | None:
        """Return how staff hold the chat, or None if they do not. It is not for customers."""
        return run_sync(self.astaff())

    async def astaff(self) -> StaffHold | None:
        """The async form of `staff`."""
        return hold_of(await self._read())


def _desk_name(desk: str | Staff) -> str:
    name = desk.name if isinstance(desk, Staff) else check_label("The desk", desk)
    if problem := desk_problem(name):
        raise InvalidInputError(problem)
    return name


async def _latest_turn_if(thread: ThreadReader, shown_id: str) -> Record | None:
    """Return the entry that began the latest turn, if a view shows its message under this id."""
    await thread.fetch([kinds.MESSAGE], most=1)
    turn = thread.last(kinds.MESSAGE)
    if turn and shown_id == records.shown_id(turn):
        return turn
    return None


async def _was_cancelled(thread: ThreadReader, turn: Record, after: int) -> bool:
    """Return whether a turn was closed as cancelled past entry `after`."""
    await thread.fetch([kinds.MESSAGE, kinds.REPLY], after=turn.seq)
    later_turns = thread.recorded(kinds.MESSAGE, after=turn.seq)
    end = later_turns[0].seq if later_turns else math.inf
    replies = thread.latest(kinds.REPLY, after=after, before=end)
    return any(reply.part("status") == "cancelled" for reply in replies)
