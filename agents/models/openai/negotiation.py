"""What we choose for a call where the user has not, and what we choose instead when that fails."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field
from typing import Literal

from ..common.schemas import Json
from ..common.transcript import begins_task
from ..common.typed_output import Asking, OutputMode, ask_in_mode, choose_mode
from ..errors import ModelError, ModelUnavailableError
from ..profiles import Profile, says
from ..protocol import ModelRequest
from .formats import TOKEN_LIMITS

Choice = Literal["no stream", "stream_options", "token limit", "response_format", "tool_choice"]

_NAMED_IN_ERRORS: dict[Choice, str] = {
    "stream_options": "stream_options|include_usage",
    "token limit": "(unrecognized|unsupported|unknown|extra).{0,200}max_(completion_)?tokens",
    "response_format": r"response.format|json.schema|text\.format|structured output",
    "tool_choice": "tool.choice",
}
_GIVEN_UP_SECONDS = 3600.0


@dataclass(frozen=True, slots=True)
class Preferences:
    """What the user said of a model's calls, and which of our choices have failed on it."""

    settings: Json
    stream: bool | None
    output_mode: OutputMode | None
    failed_at: dict[tuple[Choice, str], float] = field(default_factory=dict)
    """When each choice failed. A format fails for one output, which is named beside it."""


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
        self._heard = heard
        self._made: set[Choice] = set()
        self._given_up: set[Choice] = set()
        self._rescue: Literal["untried", "trying", "refused"] = "untried"
        """How streaming has fared for a call that got no reply without it."""

    def make(self) -> tuple[Asking, Json]:
        """Return the request and the settings for the next attempt."""
        self._made = set()
        settings = dict(self._preferences.settings)
        self._choose_streaming(settings)
        self._choose_limits_name(settings)
        if "tool_choice" in settings and not begins_task(self._request):
            settings["tool_choice"] = _unforced(settings["tool_choice"])
        asking = self._choose_output(settings) if self._request.output else Asking(self._request)
        if not asking.request.tools:
            settings.pop("tool_choice", None)
            settings.pop("parallel_tool_calls", None)
        return asking, settings

    def change_after(self, error: ModelError) -> bool:
        """Give up any choice that may have caused `error`. Return whether to ask again."""
        if isinstance(error, ModelUnavailableError) and error.no_reply:
            # A long reply outlasts a timeout, or a proxy's patience, unless it is streamed.
            if "no stream" not in self._made or self._rescue != "untried":
                return False
            self._rescue = "trying"
            self._given_up.add("no stream")
            return True
        if type(error) is not ModelError or error.status not in (400, 422):
            return False
        if named := {choice for choice in self._made if _names(str(error), choice)}:
            self._given_up |= named
            return True
        if self._rescue == "trying":
            self._given_up.remove("no stream")  # the server may be one that refuses streams
            self._rescue = "refused"
            return True
        return False

    def remember(self) -> None:
        """After a reply, which shows that giving them up helped, leave them out for an hour."""
        for choice in self._given_up:
            self._preferences.failed_at[self._key(choice)] = time.monotonic()

    def _key(self, choice: Choice) -> tuple[Choice, str]:
        output = self._request.output
        return choice, output.name if output and choice == "response_format" else ""

    def _is_open(self, choice: Choice) -> bool:
        if choice in self._given_up:
            return False
        failed_at = self._preferences.failed_at.get(self._key(choice))
        return failed_at is None or time.monotonic() - failed_at > _GIVEN_UP_SECONDS

    def _try(self, choice: Choice) -> bool:
        """Make a choice, unless it has been given up."""
        if not self._is_open(choice):
            return False
        self._made.add(choice)
        return True

    def _choose_streaming(self, settings: Json) -> None:
        stream = self._preferences.stream
        if stream is None:
            stream = self._heard or not self._try("no stream")
        settings["stream"] = stream
        is_unset = self.api == "chat" and "stream_options" not in settings
        if not stream:
            settings.pop("stream_options", None)
        elif is_unset and self._try("stream_options"):
            settings["stream_options"] = {"include_usage": True}

    def _choose_limits_name(self, settings: Json) -> None:
        wanted = self.profile.token_limit
        if self.api != "chat" or wanted is None:
            return
        for name in TOKEN_LIMITS:
            if name != wanted and settings.get(name) is not None and self._try("token limit"):
                settings[wanted] = settings.pop(name)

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
        if not self._is_open("response_format"):
            modes.add("native")
        # The user means one of the agent's own tools, or none. An answer must not pass for that.
        if settings.get("tool_choice") not in (None, "auto"):
            modes.add("tool")
        for holder, name in ((settings, "response_format"), (settings.get("text") or {}, "format")):
            if name in holder:
                modes.add("native")
            if holder.get(name):  # the user's own format may rule calls out
                modes.add("tool")
        if self._preferences.output_mode == "tool":
            modes.discard("tool")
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
