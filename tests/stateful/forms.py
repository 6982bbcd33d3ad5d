"""One process's way in to the conversation: a chat, or a plain graph around the agent."""

import asyncio
import operator
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Annotated

from handoffgraph import START, Command, MessagesState, Saver, Send, StateGraph

from .agents import agent_for
from .observations import OPENING_BALANCE, OPERATOR, Shared
from .scripts import TOP, Form
from .world import World

THREAD = "t"
CONFIG = {"configurable": {"thread_id": THREAD}}
NOTE = "The bank said so."


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """Return a loop that outlives each operation, as a call that has timed out does."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Front:
    """Calls methods of a chat or a graph, or their async twins."""

    def __init__(self, target, is_async: bool, *first_arguments):
        self._target = target
        self._is_async = is_async
        self._first_arguments = first_arguments

    def _call(self, name: str, *arguments, **options):
        if not self._is_async:
            return getattr(self._target, name)(*arguments, **options)
        work = getattr(self._target, f"a{name}")(*arguments, **options)
        return asyncio.run_coroutine_threadsafe(work, _event_loop()).result()

    def cancel(self) -> None:
        self._call("cancel", *self._first_arguments)

    def start_cancel(self) -> Future:
        """Cancel from another thread. Return once the run has been told, not once it stops."""
        told = threading.Event()

        async def cancel():
            task = asyncio.create_task(self._target.acancel(*self._first_arguments))
            await asyncio.sleep(0)
            told.set()
            await task

        pool = ThreadPoolExecutor(1)
        done = pool.submit(asyncio.run, cancel())
        pool.shutdown(wait=False)
        told.wait()
        return done

    def settle(self, id: str, took_effect: bool) -> None:
        options = {"took_effect": took_effect, "actor": OPERATOR, "note": NOTE}
        self._call("settle", *self._first_arguments, id, **options)

    def open_calls(self) -> list:
        return self._target.open_calls(*self._first_arguments)


class ChatFront(Front):
    def __init__(self, world: World, saver: Saver, is_async: bool, instance: int):
        chat = agent_for(world.form, instance).chat(THREAD, saver, context=world)
        super().__init__(chat, is_async)

    def send(self, text: str, if_paused: str = "cancel") -> str:
        return self._call("send", text, message_id=text, if_paused=if_paused).status

    def resume(self, answers: dict | None, role: str = "operator") -> str:
        return self._call("resume", answers, actor=OPERATOR, role=role).status

    def pending(self) -> list:
        return self._target.pending()

    def state(self) -> tuple[list, None]:
        return self._target.history(), None


class Books(MessagesState):
    balance: int
    ledger: Annotated[list[str], operator.add]


@cache
def _graph_around(form: Form, instance: int) -> StateGraph:
    agent = agent_for(form, instance)
    child = agent.compile(checkpointer=True) if form.keeps_scratch else agent.compile()
    builder = StateGraph(Books).add_node(TOP, child)
    if form.name == "Send":
        return builder.add_conditional_edges(START, lambda state: [Send(TOP, state)], [TOP])
    return builder.add_edge(START, TOP)


class GraphFront(Front):
    def __init__(self, world: World, saver: Saver, is_async: bool, instance: int):
        super().__init__(_graph_around(world.form, instance).compile(saver), is_async, CONFIG)
        self._world = world
        self._saver = saver

    def send(self, text: str) -> str:
        return self._invoke({"messages": [text]})

    def resume(self, answers: dict | None, role: str = "operator") -> str:
        if answers is None:
            return self._invoke(None)
        return self._invoke(Command(resume=answers, actor=OPERATOR, role=role))

    def _invoke(self, input) -> str:
        output = self._call("invoke", input, CONFIG, context=self._world)
        return "paused" if "__interrupt__" in output else "done"

    def pending(self) -> list:
        return self._saver.pending()

    def state(self) -> tuple[list, Shared]:
        values = self._target.get_state(CONFIG).values
        shared = Shared(values.get("balance", OPENING_BALANCE), tuple(values.get("ledger", ())))
        return values.get("messages", []), shared


def open_front(world: World, saver: Saver, is_async: bool, instance: int) -> Front:
    """Open the conversation in the world's form, with an agent that has not yet seen it."""
    front = ChatFront if world.form.is_chat else GraphFront
    return front(world, saver, is_async, instance)
