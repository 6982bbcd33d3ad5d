"""Tools that a provider runs itself."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

from .errors import ModelConfigError

if TYPE_CHECKING:
    from .profiles import Profile

Api = Literal["messages", "responses", "chat"]
"""A wire format: Anthropic's Messages, or OpenAI's Responses or Chat Completions."""

_SECRET_FIELDS = ("authorization", "authorization_token", "headers")
_ANTHROPICS = re.compile(r".*(_\d{8}|_toolset)|tool_search_tool_\w+")
"""The types of Anthropic's tools, as in its SDK. None of OpenAI's has this form."""
_RUN_BY_CALLER = re.compile(
    r"function|custom|(bash|browser|computer|memory|text_editor)(_toolset)?_\d{8}"
)
"""The types of the tools that a provider only describes to its model."""


@dataclass(frozen=True, slots=True, repr=False)
class HostedTool:
    """A tool that the model's provider runs itself, such as web search. List it in `tools`.

    It runs within a model call. So no approval or tool guardrail sees it, and a retry of the model
    call may run it again.

    Attributes:
        spec: The tool as the provider's API has it, such as `{"type": "web_search"}`. It is sent
            as it stands. The journal keeps it, with `***` for any `authorization` and `headers`.
        api: Offers it only on this API: `"messages"`, `"responses"` or `"chat"`. An agent whose
            models have different providers lists one for each. By default every model gets it.
        enabled: False, or a function of `ctx` that returns False, leaves it out of a request.

    Raises:
        ModelConfigError: `spec` is not a dict of JSON with a `type`, it is of a tool that the
            caller would have to run, or `api` is none of those.
    """

    spec: dict[str, Any]
    _: KW_ONLY
    api: Api | None = None
    enabled: bool | Callable[..., Any] = True

    def __post_init__(self) -> None:
        if self.api not in (None, *get_args(Api)):
            raise ModelConfigError(f"api is 'messages', 'responses' or 'chat', not {self.api!r}.")
        object.__setattr__(self, "spec", _checked_copy(self.spec))

    def __repr__(self) -> str:
        api = f", api={self.api!r}" if self.api else ""
        return f"HostedTool({self.redacted_spec!r}{api})"

    @property
    def name(self) -> str:
        """The spec's `name` if it has one, and otherwise its `type`."""
        return str(self.spec.get("name") or self.spec["type"])

    @property
    def redacted_spec(self) -> dict[str, Any]:
        """The spec without the credentials that a provider would pass on to an MCP server."""
        hidden = {field: "***" for field in _SECRET_FIELDS if self.spec.get(field)}
        return self.spec | hidden


def offered_on(api: Api, profile: Profile, tools: tuple[HostedTool, ...]) -> tuple[HostedTool, ...]:
    """Return the tools that are meant for this API. Raise for one that it is known not to take."""
    for tool in tools:
        if tool.api is None and (problem := _problem(tool, api, profile)):
            raise ModelConfigError(
                f"The hosted tool {tool.spec['type']!r} cannot be offered on the API {api!r}. "
                f"{problem} To offer it on one API alone, write HostedTool(spec, api=...)."
            )
    return tuple(tool for tool in tools if tool.api in (None, api))


def _problem(tool: HostedTool, api: Api, profile: Profile) -> str | None:
    is_anthropics = _ANTHROPICS.fullmatch(tool.spec["type"]) is not None
    if api == "messages":
        return None if is_anthropics else 'Its types have a date, as "web_search_20250305" does.'
    if is_anthropics:
        return "It is Anthropic's, and needs an AnthropicModel."
    if api == "chat" and not profile.hosts_tools:
        return 'Chat Completions has no hosted tools. Use OpenAIModel(name, api="responses").'
    return None


def _checked_copy(spec: Any) -> dict[str, Any]:
    if not isinstance(spec, dict) or not isinstance(spec.get("type"), str):
        raise ModelConfigError(
            "HostedTool takes the provider's own spec, as a dict with a type: "
            'HostedTool({"type": "web_search"})'
        )
    if _RUN_BY_CALLER.fullmatch(spec["type"]):
        raise ModelConfigError(
            f"No provider runs a tool of the type {spec['type']!r}. Write it with @tool."
        )
    try:
        copy: dict[str, Any] = json.loads(json.dumps(spec, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ModelConfigError(f"The spec of a HostedTool must be JSON: {error}") from None
    return copy
