"""Running an agent's graph that is LangGraph's, or one of ours over LangChain's messages."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from langchain_core import messages as lc
from pydantic import ValidationError

from ..core import (
    AIMessage,
    AnyMessage,
    GraphDefinitionError,
    ToolError,
    aonce,
    call,
    current_runtime,
    masked,
    new_id,
    same,
    serves_sync_call,
)
from .messages import LANGCHAIN
from .reviews import review_form

as_input = LANGCHAIN.as_messages

Ended = dict[str, Any]
"""What the journal keeps of a stretch of a run: its `answer`, the questions that it `asks`, or
that it `refused` the answer that it was given."""
Answers = dict[str, tuple[Any, Any]]
"""The question and the answer of each of a graph's pauses, by its id."""


def as_answer(last: lc.BaseMessage, given: list[AnyMessage]) -> AIMessage | None:
    """Return a graph's last message, with its text alone, if it is a new AI message."""
    if not isinstance(last, lc.AIMessage) or (last.id and any(last.id == m.id for m in given)):
        return None
    return AIMessage(str(last.text), id=new_id())


async def run_langgraph(
    agent: Any, approver: str | None, given: Any, to_answer: Callable[[Any], Any]
) -> str:
    """Run an agent's LangGraph graph, and return what `to_answer` makes of its output.

    Our journal cannot see into it, so each stretch of it between two pauses is one effect. Its
    pauses become questions for `approver`. With a checkpointer it has a new thread for each task,
    since its input holds the whole conversation.
    """
    run = _Run(agent.name, agent.graph, to_answer)
    answers: Answers = {}

    # It has no arguments, so any run repeats one that is open, however its task is worded.
    async def stretch() -> Ended:
        return await (run.resume(answers) if answers else run.begin(given))

    async def next_stretch() -> Ended:
        return await aonce(agent.name, stretch, idempotent=agent.read_only)

    ended = await next_stretch()
    while "answer" not in ended:
        if not ended["asks"]:
            raise GraphDefinitionError(
                f"The graph of {agent.name!r} has stopped short of its end, and cannot go on. To "
                "pause the chat, it must have a checkpointer of LangGraph's and call interrupt(). "
                "A breakpoint, such as interrupt_before=, works only in a ported graph."
            )
        answers = {}
        for id, (question, schema) in _answered_together(ended["asks"]):
            answer, ask_again = _ask(approver, question, schema)
            answers[id] = (question, answer)
        # A refusal that comes from the journal was of an earlier answer, so this one is tried.
        while "refused" in (ended := await next_stretch()):
            if run.refusal:
                ask_again(run.refusal)
    return str(ended["answer"])


def _answered_together(asks: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the questions whose answers the next stretch is given.

    An answer that the graph may refuse goes alone, or the refusal would cut off the work that
    another answer has let begin.
    """
    questions = list(asks.items())
    is_any_typed = any(schema is not None for _, schema in asks.values())
    return questions[:1] if is_any_typed else questions


def _ask(
    approver: str | None, question: Any, schema: dict[str, Any] | None
) -> tuple[Any, Callable[[Exception], object]]:
    """Return the answer to one of the graph's questions and a way to refuse it, or pause."""
    form = review_form(question) if schema is None else None
    answer, ask_again = current_runtime().ask_refusable(
        question,
        None,
        approver=approver,
        response_schema=form.model_json_schema() if form else schema,
    )
    if form:
        try:
            form.model_validate(answer)
        except ValidationError as error:
            ask_again(error)
    return answer, ask_again


class LostRunError(ToolError, GraphDefinitionError):
    """A graph's checkpointer no longer has the run that paused, so nothing ran."""


class _Run:
    """One task's run of a LangGraph graph. A stretch that is repeated skips its finished nodes."""

    def __init__(self, name: str, graph: Any, to_answer: Callable[[Any], Any]) -> None:
        task = current_runtime()
        self.refusal: ValidationError | None = None
        """Why the graph has just refused an answer, if it has."""
        self._name = name
        self._graph = graph
        self._to_answer = to_answer
        self._config = _config_for(task.config, task.key("langgraph"))
        self._options = {"context": task.context, "stream_mode": ["updates", "values"]}
        if graph.checkpointer:
            self._options["durability"] = "sync"

    async def begin(self, given: Any) -> Ended:
        """Run the graph up to its first pause or its end."""
        has_begun = self._graph.checkpointer and (await self._state()).created_at
        return await self._go_on(None if has_begun else given)

    async def resume(self, answers: Answers) -> Ended:
        """Run it on from a pause, up to the next or its end."""
        from langgraph.types import Command  # whoever has such a graph has LangGraph

        state = await self._state()
        if not state.created_at:  # LangGraph would begin anew, and repeat every effect
            raise LostRunError(
                f"The checkpointer of {self._name!r} has lost the run that paused. Give its graph "
                "one that outlasts a restart, and resume; or cancel the turn."
            )
        # A node's questions all have one id, and an earlier attempt may have reached the next.
        waiting = {pause.id: masked(pause.value) for pause in state.interrupts}
        given = {
            id: answer
            for id, (question, answer) in answers.items()
            if id in waiting and same(waiting[id], question)
        }
        try:
            return await self._go_on(Command(resume=given) if given else None)
        except ValidationError as error:
            from langgraph.errors import is_invalid_resume

            if not is_invalid_resume(error):
                raise
            self.refusal = error
            return {"refused": True}

    async def _state(self) -> Any:
        get_state = self._graph.get_state if serves_sync_call() else self._graph.aget_state
        return await call(get_state, self._config)

    async def _go_on(self, given: Any) -> Ended:
        end = _End()
        if serves_sync_call():
            await call(end.read, self._graph.stream(given, self._config, **self._options))
        else:
            async for chunk in self._graph.astream(given, self._config, **self._options):
                end.read([chunk])
        if not end.has_stopped:
            return {"answer": await call(self._to_answer, end.output)}
        # The questions are kept as its checkpointer gives them back, to be known again later.
        pauses = (await self._state()).interrupts if self._graph.checkpointer else ()
        waiting = [each for each in pauses if each.id in end.pause_ids]
        return {"asks": {each.id: [each.value, each.response_schema] for each in waiting}}


class _End:
    """How a stream ended. What `invoke` returns does not show a stop at a breakpoint."""

    def __init__(self) -> None:
        self.output: Any = None
        self.has_stopped = False
        self.pause_ids: set[str] = set()

    def read(self, chunks: Iterable[tuple[str, Any]]) -> None:
        """Take in chunks of the modes `updates` and `values`."""
        for mode, chunk in chunks:
            if mode == "values":
                self.output = chunk
            elif "__interrupt__" in chunk:
                self.has_stopped = True
                self.pause_ids.update(each.id for each in chunk["__interrupt__"])


def _config_for(config: dict[str, Any], thread_id: str) -> dict[str, Any]:
    """Return a task's config for a graph that is the root of a run on another engine."""
    settings = {**config["configurable"], "thread_id": thread_id, "checkpoint_ns": ""}
    settings.pop("checkpoint_id", None)
    shared: dict[str, Any] = {key: config[key] for key in ("callbacks", "tags") if key in config}
    return {**shared, "configurable": settings}
