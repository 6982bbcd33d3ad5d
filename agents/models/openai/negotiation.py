"""The options of a request that the user left open, and what to try when a server refuses one.

Servers that imitate OpenAI differ in what they take, and most cannot be told by their address. So a
call makes the best choice for each option, and gives up any that the server's error names.
"""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field
from typing import Literal

from ..common.schemas import Json
from ..common.transcript import begins_task
from ..common.typed_output import OutputMode, PreparedRequest, choose_mode, prepare_in_mode
from ..errors import ModelError, ModelUnavailableError
from ..profiles import Profile, reports_fault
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


class Negotiation:
    """The choices that one call has made and given up, from attempt to attempt."""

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

    def next_attempt(self) -> tuple[PreparedRequest, Json]:
        """Return the request and the settings for the next attempt."""
        self._made = set()
        settings = dict(self._preferences.settings)
        self._choose_streaming(settings)
        self._rename_token_limit(settings)
        if "tool_choice" in settings and not begins_task(self._request):
            settings["tool_choice"] = _unforced(settings["tool_choice"])
        if self._request.output:
            prepared = self._choose_output(settings)
        else:
            prepared = PreparedRequest(self._request)
        if not prepared.request.tools:
            settings.pop("tool_choice", None)
            settings.pop("parallel_tool_calls", None)
        return prepared, settings

    def change_after(self, error: ModelError) -> bool:
        """Give up any choice that may have caused `error`. Return whether to ask again."""
        if isinstance(error, ModelUnavailableError) and error.no_reply:
            return self._try_streaming()
        if type(error) is not ModelError or error.status not in (400, 422):
            return False
        named = {choice for choice in self._made if _is_named_in(str(error), choice)}
        if named:
            self._given_up |= named
            return True
        if self._rescue == "trying":
            self._given_up.remove("no stream")  # the server may be one that refuses streams
            self._rescue = "refused"
            return True
        return False

    def remember(self) -> None:
        """Have the model's later calls avoid, for an hour, the choices that this one gave up.

        Call it after a reply, which shows that giving them up helped.
        """
        for choice in self._given_up:
            self._preferences.failed_at[self._key(choice)] = time.monotonic()

    def _try_streaming(self) -> bool:
        """Turn to streaming for a call that got no reply without it. Return whether that is new.

        A long reply outlasts a timeout, or a proxy's patience, unless it is streamed.
        """
        if "no stream" not in self._made or self._rescue != "untried":
            return False
        self._rescue = "trying"
        self._given_up.add("no stream")
        return True

    def _key(self, choice: Choice) -> tuple[Choice, str]:
        """Return the key of `choice` in `Preferences.failed_at`."""
        output = self._request.output
        if output and choice == "response_format":
            return choice, output.name
        return choice, ""

    def _is_available(self, choice: Choice) -> bool:
        """Return whether neither this call nor a recent one has given up `choice`."""
        if choice in self._given_up:
            return False
        failed_at = self._preferences.failed_at.get(self._key(choice))
        return failed_at is None or time.monotonic() - failed_at > _GIVEN_UP_SECONDS

    def _try(self, choice: Choice) -> bool:
        """Make a choice unless it has been given up, and return whether it was made."""
        if not self._is_available(choice):
            return False
        self._made.add(choice)
        return True

    def _choose_streaming(self, settings: Json) -> None:
        stream = self._wants_stream()
        settings["stream"] = stream
        if not stream:
            settings.pop("stream_options", None)
            return
        is_unset = self.api == "chat" and "stream_options" not in settings
        if is_unset and self._try("stream_options"):
            settings["stream_options"] = {"include_usage": True}

    def _wants_stream(self) -> bool:
        if self._preferences.stream is not None:
            return self._preferences.stream
        if self._heard:
            return True
        return not self._try("no stream")

    def _rename_token_limit(self, settings: Json) -> None:
        """Give the user's limit on a reply the name that this provider takes."""
        wanted = self.profile.token_limit
        if self.api != "chat" or wanted is None:
            return
        for name in TOKEN_LIMITS:
            if name != wanted and settings.get(name) is not None and self._try("token limit"):
                settings[wanted] = settings.pop(name)

    def _choose_output(self, settings: Json) -> PreparedRequest:
        """Return the request, in the form in which it asks for its typed answer."""
        wanted = self._preferences.output_mode
        mode = choose_mode(self._request, self.profile, wanted, self._ruled_out(settings))
        if mode == "native" and not wanted:
            self._made.add("response_format")
        prepared = prepare_in_mode(self._request, self.profile, mode)
        if prepared.must_call_tool and not settings.get("tool_choice") and self._try("tool_choice"):
            settings["tool_choice"] = "required"
        return prepared

    def _ruled_out(self, settings: Json) -> set[OutputMode]:
        """Return the output modes that the server has refused, or that the user's settings bar."""
        modes: set[OutputMode] = set()
        if not self._is_available("response_format"):
            modes.add("native")
        # The user means one of the agent's own tools, or none. An answer must not pass for that.
        if settings.get("tool_choice") not in (None, "auto"):
            modes.add("tool")
        text_settings = settings.get("text") or {}  # where Responses has its format
        for holder, name in ((settings, "response_format"), (text_settings, "format")):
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


def _is_named_in(text: str, choice: Choice) -> bool:
    """Return whether an error's text blames `choice`."""
    if choice == "no stream":
        return reports_fault(text, "must stream")
    return re.search(_NAMED_IN_ERRORS[choice], text, re.IGNORECASE) is not None
