"""An MCP server's tools, under the same rules as any other tool."""

from __future__ import annotations

import asyncio
import copy
import hashlib
import json
import re
import sys
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

from ...core import GraphDefinitionError, UnknownOutcomeError
from ..errors import ErrorResult, MCPServerError, ToolError
from ..schema.injection import Source
from ..schema.parameters import Parsed
from ..schema.repairs import MAX_ROUNDS, repair
from ..tool import VALID_NAME, Rule, Tool
from .connection import Connection, submit

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult
    from mcp.types import Tool as Listed


_MORE_FIELDS = (
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "dependentSchemas",
    "unevaluatedProperties",
)


class MCPOptions(TypedDict, total=False):
    """See `MCPServer.tools`."""

    only: Collection[str]
    prefix: str
    approval: bool | Rule | Collection[str]
    approver: Literal["operator", "user"]
    idempotent: bool | Collection[str]
    read_only: bool | Collection[str]
    timeout: float


class MCPServer:
    """A server at a `url`, or one that `command` starts and that speaks over stdio.

    It connects when first needed, from any thread or loop, and again after the server has died.
    `close`, the end of a `with` block or the end of the program disconnects and ends the process.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        command: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        connect_timeout: float = 30,
    ) -> None:
        if (url is None) == (command is None):
            raise GraphDefinitionError("Give an MCPServer either a URL or command=[...].")
        if url is not None and (env or cwd or not re.match("https?://", str(url))):
            raise GraphDefinitionError(
                "An MCP URL starts with http:// or https://, and takes no env or cwd. "
                "To start a program, use command=[...]."
            )
        if url is None and (headers or not command or isinstance(command, str)):
            raise GraphDefinitionError(
                'An MCP command is a list, such as ["python", "server.py"], and takes no headers.'
            )
        if not find_spec("mcp"):
            raise ImportError('MCPServer needs: pip install "handoffgraph[mcp]"')
        self._url, self._headers = url, dict(headers or {})
        self._command, self._env, self._cwd = list(map(str, command or ())), dict(env or {}), cwd
        self._connection = Connection(self._open, connect_timeout)
        self._callers: dict[str, Any] = {}  # one for each tool, so that agents have the same one

    def tools(self, **options: Unpack[MCPOptions]) -> list[Tool]:
        """The server's tools, or `only` those named, with `prefix` before each name.

        `approval`, `idempotent` and `read_only` are True for all, or the server's names of some;
        `approval` may also be a rule. The server's own hints are ignored. `timeout` is 60 seconds
        by default.
        """
        return self._tools(submit(self._connection.listing()).result(), options)

    async def atools(self, **options: Unpack[MCPOptions]) -> list[Tool]:
        return self._tools(await asyncio.wrap_future(submit(self._connection.listing())), options)

    def close(self) -> None:
        """A later call connects again."""
        submit(self._connection.close()).result()

    async def aclose(self) -> None:
        await asyncio.wrap_future(submit(self._connection.close()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Client]:
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        # A result that can be read ends its call, even if it strays from the tool's output schema.
        connect = partial(Client, validate_tool_results=False)
        if self._url is None:
            program, *args = self._command
            process = StdioServerParameters(
                command=program, args=args, env=self._env, cwd=self._cwd
            )
            # A notebook's sys.stderr is no file that a process can be given.
            async with connect(stdio_client(process, sys.__stderr__ or sys.stderr)) as client:
                yield client
            return
        timeout = httpx2.Timeout(30, read=None)  # each tool has its own
        async with (
            httpx2.AsyncClient(headers=self._headers, timeout=timeout) as http,
            connect(streamable_http_client(self._url, http_client=http)) as client,
        ):
            yield client

    def _tools(self, listing: list[Listed], options: MCPOptions) -> list[Tool]:
        # A misspelt `approval` must not leave a tool unguarded.
        if unknown := sorted(options.keys() - MCPOptions.__annotations__.keys()):
            raise TypeError(f"No option {unknown}. Use {list(MCPOptions.__annotations__)}.")
        listed = {each.name: each for each in listing}
        names = _valid_names(options.get("prefix", ""), listed)
        only = _chosen("only", options.get("only", True), listed)
        safe = _chosen("idempotent", options.get("idempotent", False), listed)
        lookups = _chosen("read_only", options.get("read_only", False), listed)
        if "approver" in options and "approval" not in options:
            raise GraphDefinitionError("These tools name an approver but never ask. Add approval=.")
        approval = options.get("approval", False)
        asks = _chosen("approval", True if callable(approval) else approval, listed)
        return [
            Tool(
                self._callers.setdefault(name, self._caller(name)),
                name=names[name],
                description=each.description or "",
                parameters=JSONSchema(name, each.input_schema),
                idempotent=name in safe,
                read_only=name in lookups,
                approval=approval if callable(approval) else name in asks,
                approver=options.get("approver", "operator") if name in asks else "operator",
                timeout=options.get("timeout", 60),
            )
            for name, each in listed.items()
            if name in only
        ]

    def _caller(self, name: str) -> Any:
        async def call(**arguments: Any) -> str:
            try:
                result = await asyncio.wrap_future(submit(self._connection.call(name, arguments)))
            except MCPServerError as error:
                error.raised_by = call
                raise
            # The official SDK says no more than this when a tool raised what it did not mean to.
            if result.is_error and _text(result) == f"Error executing tool {name}":
                raise UnknownOutcomeError(f"MCP tool {name!r} crashed on its server.")
            if result.is_error:
                raise ErrorResult(_text(result) or "The call failed.")
            return _text(result)

        return call


class JSONSchema:
    """Parameters that a JSON Schema describes."""

    injected: Mapping[str, Source] = {}
    varying: frozenset[str] = frozenset()

    def __init__(self, name: str, schema: dict[str, Any]) -> None:
        from jsonschema import SchemaError  # type: ignore[import-untyped]

        from .patterns import make_validator

        try:
            self._validator = make_validator(_closed(schema))
        except SchemaError as error:
            raise GraphDefinitionError(
                f"MCP tool {name!r} has a bad schema: {error.message}. Leave it out with only=."
            ) from None
        self.schema = {"type": "object", "properties": {}, **schema}
        self._defaults = {
            key: about["default"]
            for key, about in self.schema["properties"].items()
            if isinstance(about, dict) and "default" in about
        }

    def parse(self, text: str, *, repairs: bool = True) -> Parsed:
        try:
            values, text = self._validate(text, MAX_ROUNDS if repairs else 0)
        except RecursionError:
            raise self._invalid("They are nested too deeply") from None
        except re.error:  # jsonschema's own search for unevaluated keys, in a subschema
            raise self._invalid("A pattern in the tool's schema cannot be checked") from None
        for key, default in self._defaults.items():  # so that an approver sees them
            if key not in values and self._validator.is_valid(values | {key: default}):
                values[key] = default
        return Parsed(copy.deepcopy(values), copy.deepcopy(values), text)

    def _validate(self, text: str, rounds: int) -> tuple[dict[str, Any], str]:
        """Return the values and the JSON that they came from, after at most `rounds` repairs."""
        try:
            values = json.loads(text.strip() or "{}")
            json.dumps(values, allow_nan=False, ensure_ascii=False).encode()  # it can be sent
        except ValueError as error:
            raise self._invalid(str(error)) from None
        faults = list(islice(self._validator.iter_errors(values), 10))
        if not faults:
            return values, text

        repaired = repair(text, self._validator.schema) if rounds else None
        if repaired is None:
            said = (f"{'.'.join(map(str, f.path))}: {f.message}".removeprefix(": ") for f in faults)
            raise self._invalid("; ".join(said))
        return self._validate(repaired, rounds - 1)

    def _invalid(self, why: str) -> ToolError:
        fields = list(self.schema["properties"])
        return ToolError(
            f"Invalid arguments. {why}. Send one JSON object with the fields {fields}."
        )


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    """A server would ignore an argument that it does not list, yet a repeat would look new."""
    plain = "properties" in schema and schema.keys().isdisjoint(_MORE_FIELDS)
    return {"type": "object", **({"additionalProperties": False} if plain else {}), **schema}


def _chosen(option: str, given: bool | Collection[str], names: Collection[str]) -> set[str]:
    if isinstance(given, bool):
        return set(names if given else ())
    chosen = {given} if isinstance(given, str) else set(given)
    if missing := sorted(chosen.difference(names)):
        raise GraphDefinitionError(
            f"{option}= names {missing}, but the MCP server's tools are {list(names)}."
        )
    return chosen


def _valid_names(prefix: str, names: Collection[str]) -> dict[str, str]:
    """Names that providers take. They do not depend on the listing's order, so pauses keep them."""
    plain = {name: re.sub("[^a-zA-Z0-9_-]", "_", prefix + name) for name in names}
    taken = list(plain.values())
    return {
        name: made
        if VALID_NAME.fullmatch(made) and (made == prefix + name or taken.count(made) == 1)
        else f"{made[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        for name, made in plain.items()
    }


def _text(result: CallToolResult) -> str:
    """Return a result's blocks, and then its structured content unless they already say it."""
    texts = [_block(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _spell_out(texts, data):
        texts.append(json.dumps(data, ensure_ascii=False))
    return "\n".join(texts)


def _spell_out(texts: list[str], data: Any) -> bool:
    """Whether `texts` hold all of `data`, in one of the forms in which servers repeat it.

    The Python SDK wraps what is no object as `{"result": ...}`, and gives each item of a list a
    block of its own.
    """
    if not texts:
        return False
    if any(_spells(text, data) for text in texts):
        return True
    if isinstance(data, dict) and data.keys() == {"result"}:
        return _spell_out(texts, data["result"])
    return isinstance(data, list) and len(data) == len(texts) and all(map(_spells, texts, data))


def _spells(text: str, data: Any) -> bool:
    try:
        return bool(text == data or json.loads(text) == data)
    except (ValueError, RecursionError):
        return False


def _block(block: Any) -> str:
    held = getattr(block, "resource", block)
    if hasattr(held, "text"):
        return str(held.text)
    return f"[{block.type}: {getattr(held, 'uri', None) or held.mime_type}]"
