"""An MCP server's tools, under the same rules as any other tool."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, Unpack

from ...core import GraphDefinitionError, UnknownOutcomeError, call, is_fatal
from ..calls.timeouts import end_of_wait
from ..context import ToolContext
from ..definition import Tool
from ..errors import ErrorResult, MCPServerError, ToolError
from .connection import Connection, submit
from .headers import Headers, HeadersOf, checked
from .json_schema import CTX
from .listing import MCPOptions, make_tools
from .pool import Pool
from .results import has_crashed, read_result
from .transports import default_tls, over_http, over_stdio

if TYPE_CHECKING:
    from mcp.types import CallToolResult
    from mcp.types import Tool as Listed


class MCPServer:
    """A Model Context Protocol server, whose tools an agent or a `ToolNode` can use.

    It connects when first needed, from any thread or loop, and again after the server has died.
    `close`, the end of a `with` block or the end of the program disconnects, and ends a process
    that it started. It needs the extra `handoffgraph[mcp]`.

    Args:
        url: The `http://` or `https://` address of a running server. Give this or `command`.
        headers: HTTP headers for each request to `url`, such as `Authorization`. To act for each
            user, give a function of `ctx`, sync or async, which returns them for one call. Calls
            share a connection only if their headers are equal. No header is stored or logged.
        command: A program and its arguments, such as `["python", "server.py"]`. It is started as
            the server, and speaks over stdio.
        env: Environment variables for that program.
        cwd: The directory in which that program starts.
        connect_timeout: How many seconds to wait for a connection, or for the list of tools.
        max_connections: How many connections a `headers` function may have open in one process.
            The one that has been idle longest makes room. If all are busy, a call waits.
        idle_timeout: After how many seconds with no call such a connection is closed.

    Raises:
        GraphDefinitionError: There is not exactly one of `url` and `command`, it is malformed, or
            it comes with an argument that belongs to the other.
        ImportError: The `mcp` package is not installed.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        headers: Mapping[str, str] | HeadersOf | None = None,
        command: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        connect_timeout: float = 30,
        max_connections: int = 64,
        idle_timeout: float = 300,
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
        if type(max_connections) is not int or max_connections < 1:
            raise GraphDefinitionError("max_connections is a whole number, 1 or more.")
        if not isinstance(idle_timeout, int | float) or not idle_timeout >= 0:
            raise GraphDefinitionError("idle_timeout is a number of seconds, 0 or more.")
        if not find_spec("mcp"):
            raise ImportError('MCPServer needs: pip install "handoffgraph[mcp]"')
        if url is None:
            words = [str(word) for word in command or ()]
            connect = partial(over_stdio, words, dict(env or {}), cwd)
        else:
            connect = partial(over_http, url, cache(default_tls))
        self._headers_of = headers if callable(headers) else None
        self._headers = () if callable(headers) else checked(headers or {}, GraphDefinitionError)
        self._new_pool = partial(
            Pool,
            partial(Connection, connect, connect_timeout),
            max_connections,
            connect_timeout,
            idle_timeout if self._headers_of else None,
        )
        self._pools: dict[int, Pool] = {}  # a forked child opens its own connections
        self._functions: dict[str, Callable[..., Any]] = {}

    def tools(self, **options: Unpack[MCPOptions]) -> list[Tool]:
        """Return the server's tools, for an agent or a `ToolNode`.

        Options use the server's own names, without `prefix`. The server's hints about its tools
        are ignored: none is idempotent or read-only unless you say so.

        Args:
            **options: Any of these.

                - `only`: The names of the tools to take. By default, all.
                - `prefix`: Text to put before each name.
                - `enabled`: True, False or a function of `ctx` for all, or a dict of those by name.
                - `approval`: True for all, the names of some, or a function of `(ctx, args)`.
                - `approver`: The role that answers. By default, `"operator"`.
                - `approvals`: How many different people must approve.
                - `expires`: How long a request waits before it is rejected.
                - `idempotent`: True for all, or the names of some.
                - `read_only`: True for all, or the names of some.
                - `receipt`: Text or a function of `(ctx, args, result)` for all that are not
                  read-only, or a dict of those by name.
                - `timeout`: How many seconds to wait for one call. By default, 60.
                - `headers`: Those with which to ask for the list, where the server's `headers`
                  is a function. It is not called here, and by default none are sent.

        Returns:
            The tools, in the server's order. `Tool` says what each rule means.

        Raises:
            MCPServerError: The server did not answer.
            GraphDefinitionError: An option names a tool that the server lacks, there is an
                `approver` with no `approval`, or a tool's schema is invalid.
            TypeError: There is no such option.
        """
        listing = submit(self._listing(options)).result()
        return make_tools(listing, options, self._function_for, self._headers_of is not None)

    async def atools(self, **options: Unpack[MCPOptions]) -> list[Tool]:
        """The async form of `tools`."""
        listing = await asyncio.wrap_future(submit(self._listing(options)))
        return make_tools(listing, options, self._function_for, self._headers_of is not None)

    def close(self) -> None:
        """Disconnect, and end the process if `command` started one. A later call connects again."""
        submit(self._close()).result()

    async def aclose(self) -> None:
        """The async form of `close`."""
        await asyncio.wrap_future(submit(self._close()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    # On the background loop

    def _pool(self) -> Pool:
        if os.getpid() not in self._pools:
            self._pools[os.getpid()] = self._new_pool()
        return self._pools[os.getpid()]

    async def _listing(self, options: MCPOptions) -> list[Listed]:
        headers = self._headers
        if "headers" in options:
            if self._headers_of is None:
                raise GraphDefinitionError(
                    "tools(headers=) is for a server whose headers come from a function. "
                    "Give fixed ones to MCPServer(url, headers=)."
                )
            headers = checked(options["headers"], GraphDefinitionError)
        try:
            async with self._pool().connection(headers) as connection:
                return await connection.listing()
        except MCPServerError as error:
            if self._headers_of and not headers:
                error.args = (f"{error} If its list needs a login, use tools(headers={{...}}).",)
            raise

    async def _call(self, headers: Headers, name: str, arguments: dict[str, Any]) -> CallToolResult:
        async with self._pool().connection(headers, end_of_wait.get()) as connection:
            return await connection.call(name, arguments)

    async def _close(self) -> None:
        await self._pool().close()

    # In a tool's call

    async def _headers_for(self, ctx: ToolContext[Any] | None) -> Headers:
        """Return the headers of one call. If that fails, the call is not sent."""
        if self._headers_of is None:
            return self._headers
        if ctx is None:
            raise MCPServerError("This MCP tool needs a ctx. Run it in an agent or a ToolNode.")
        try:
            given = await call(self._headers_of, ctx)
        except Exception as error:
            if isinstance(error, ToolError) or is_fatal(error):
                raise
            # Its words may quote a token, so only its type and its place are kept.
            raise MCPServerError(
                f"The headers function raised {type(error).__name__}, and no tool was called."
            ).with_traceback(error.__traceback__) from None
        return checked(given, MCPServerError)

    def _function_for(self, name: str) -> Callable[..., Any]:
        """Return the one function that calls this tool, so that all agents have the same tool."""
        return self._functions.setdefault(name, self._new_function(name))

    def _new_function(self, name: str) -> Callable[..., Any]:
        async def call_tool(**arguments: Any) -> str:
            try:
                headers = await self._headers_for(arguments.pop(CTX, None))
                result = await asyncio.wrap_future(submit(self._call(headers, name, arguments)))
            except MCPServerError as error:
                error.raised_by = call_tool
                raise
            if has_crashed(result, name):
                raise UnknownOutcomeError(f"MCP tool {name!r} crashed on its server.")
            text = read_result(result, headers)
            if not result.is_error:
                return text
            raise ErrorResult(text if text or text.parts else "The call failed.")

        return call_tool
