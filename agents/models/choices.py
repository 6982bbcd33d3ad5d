"""What we choose for a call where the user has not, and what we choose instead when that fails."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from .base import ModelError, ModelRequest, ModelUnavailableError
from .history import begins_task
from .profiles import Profile, says
from .schemas import Json
from .typed_output import Asking, OutputMode, ask_in_mode, choose_mode

Choice = Literal["no stream", "stream_options", "response_format", "tool_choice"]

_NAMED_IN_ERRORS: dict[Choice, str] = {
    "stream_options": "stream_options|include_usage",
    "response_format": r"response.format|json.schema|text\.format|structured output",
    "tool_choice": "tool.choice",
}


@dataclass(frozen=True, slots=True)
class Preferences:
    """What the user said of a model's calls, and which of our choices its server has refused."""

    settings: Json
    stream: bool | None
    output_mode: OutputMode | None
    refused: set[Choice] = field(default_factory=set)


class Choices:
    """The form of one call, from attempt to attempt."""

    def __init__(
        self,
        preferences: Preferences,
        request: ModelRequest,
        profile: Profile,
        api: str,
        heard: bool,
    ) -> None:
        self.profile = profile
        self.api = api
        self._preferences = preferences
        self._request = request
        self._must_stream = heard
        self._made: set[Choice] = set()

    def make(self) -> tuple[Asking, Json]:
        """Return the request and the settings for the next attempt."""
        self._made = set()
        settings = dict(self._preferences.settings)
        self._choose_streaming(settings)
        if not self._request.tools:
            settings.pop("tool_choice", None)
            settings.pop("parallel_tool_calls", None)
        elif "tool_choice" in settings and not begins_task(self._request):
            settings["tool_choice"] = _unforced(settings["tool_choice"])
        if self._request.output is None:
            return Asking(self._request), settings
        return self._choose_output(settings), settings

    def change_after(self, error: ModelError) -> bool:
        """Give up the choice that caused `error`, if one did. Return whether to ask again."""
        if isinstance(error, ModelUnavailableError) and error.no_reply:
            # A long reply outlasts a timeout, or a proxy's patience, unless it is streamed.
            self._must_stream |= "no stream" in self._made
            return "no stream" in self._made
        if type(error) is not ModelError or error.status not in (400, 422):
            return False
        named = {choice for choice in self._made if _names(str(error), choice)}
        self._preferences.refused.update(named)
        return bool(named)

    def _try(self, choice: Choice) -> bool:
        """Make a choice, unless the server has refused it."""
        if choice in self._preferences.refused:
            return False
        self._made.add(choice)
        return True

    def _choose_streaming(self, settings: Json) -> None:
        stream = self._preferences.stream
        if stream is None:
            stream = self._must_stream or not self._try("no stream")
        settings["stream"] = stream
        if not stream:
            settings.pop("stream_options", None)
        elif (
            self.api == "chat" and "stream_options" not in settings and self._try("stream_options")
        ):
            settings["stream_options"] = {"include_usage": True}

    def _choose_output(self, settings: Json) -> Asking:
        wanted = self._preferences.output_mode
        mode = choose_mode(self._request, self.profile, wanted, self._ruled_out(settings))
        if mode == "native" and not wanted:
            self._made.add("response_format")
        asking = ask_in_mode(self._request, self.profile, mode)
        if asking.insists and not settings.get("tool_choice") and self._try("tool_choice"):
            settings["tool_choice"] = "required"
        return asking

    def _ruled_out(self, settings: Json) -> set[OutputMode]:
        modes: set[OutputMode] = set()
        if "response_format" in self._preferences.refused:
            modes.add("native")
        for holder, name in ((settings, "response_format"), (settings.get("text") or {}, "format")):
            if name in holder:
                modes.add("native")
            if holder.get(name):  # the user's own format may rule calls out
                modes.add("tool")
        # The user means one of the agent's own tools, or none. An answer must not pass for that.
        if settings.get("tool_choice") not in (None, "auto"):
            modes.add("tool")
        return modes


def _unforced(tool_choice: object) -> object:
    """Return the choice for a task's later calls. A forced one would run its tool for ever."""
    match tool_choice:
        case "auto" | "none":
            return tool_choice
        case {"type": "allowed_tools", "allowed_tools": {"tools": tools}}:
            return {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools}}
        case {"type": "allowed_tools", "tools": tools}:  # as Responses has it
            return {"type": "allowed_tools", "mode": "auto", "tools": tools}
    return None


def _names(text: str, choice: Choice) -> bool:
    if choice == "no stream":
        return says(text, "must stream")
    return re.search(_NAMED_IN_ERRORS[choice], text, re.IGNORECASE) is not None
