"""The recorded calls of `ctx.ask`, which a replay gives to whoever asks the same."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..agents.models import ModelRequest
from .actions import Action
from .recording import ModelCall


class RecordedAsks:
    """Finds the call that answers a guard or a tool.

    They have no fixed order, since tools run side by side. Some are never asked for: those of
    another model, and those about a message that the replay does not screen again.
    """

    def __init__(
        self, calls: Iterable[ModelCall], request_at: Callable[[int], ModelRequest]
    ) -> None:
        self._left: dict[Action, list[ModelCall]] = {}
        self._request_at = request_at
        for call in calls:
            if not (call.content.get("before_turn") and call.content.get("withheld")):
                self._left.setdefault(call.action, []).append(call)

    def __len__(self) -> int:
        return sum(map(len, self._left.values()))

    def take(self, request: ModelRequest, action: Action | None) -> ModelCall | None:
        """Return the action's call that is most like this request, and use it up."""
        lists = list(self._left.values()) if action is None else [self._left.get(action, [])]
        own = [call for calls in lists for call in calls if call.agent == request.agent]
        if not own:
            return None
        call = min(own, key=lambda each: _distance(self._request_at(each.seq), request))
        self._left[call.action].remove(call)
        return call


def _distance(recorded: ModelRequest, request: ModelRequest) -> tuple[bool, bool, bool]:
    """Return a key by which the likeliest call sorts first. A prompt may have been reworded."""
    return (
        recorded.output != request.output,
        recorded.messages[-1].content != request.messages[-1].content,
        recorded.messages[0].content != request.messages[0].content,
    )
