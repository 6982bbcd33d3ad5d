"""A server written with the MCP SDK's decorators, over HTTP on an inherited socket.

A bearer token is its user's name and ".jwt". It takes any, except those that begin "expired".
"""

import asyncio
import random
import sys

import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

bank = MCPServer("bank", log_level="CRITICAL")
gates = {}


class Account(BaseModel):
    user: str
    cents: int


def user_of(ctx):
    token = ctx.request_context.request.headers["authorization"].removeprefix("Bearer ")
    return token.removesuffix(".jwt")


@bank.tool()
def account(ctx: Context) -> Account:
    return Account(user=user_of(ctx), cents=500)


@bank.tool()
def cookie(ctx: Context) -> str:
    return ctx.request_context.request.cookies.get("user", "none").removesuffix(".jwt")


@bank.tool()
async def meet(ctx: Context, gate: str, count: int) -> str:
    """Answer once `count` calls have come to this gate."""
    await gates.setdefault(gate, asyncio.Barrier(count)).wait()
    return user_of(ctx)


@bank.tool()
def waiting(gate: str) -> int:
    return gates[gate].n_waiting if gate in gates else 0


@bank.tool()
def chart(size: int = 3000):
    return ["Sales", Image(data=random.Random(0).randbytes(size), format="png")]


@bank.tool()
def statement(blob: str, repeat: bool = False) -> types.CallToolResult:
    pdf = types.BlobResourceContents(
        uri="bank://May%20bill.pdf", mime_type="application/pdf", blob=blob
    )
    return types.CallToolResult(
        content=[types.TextContent(text="Charged."), types.EmbeddedResource(resource=pdf)],
        structured_content={"pages": 2, "file": blob} if repeat else {"pages": 2},
    )


@bank.tool()
def quote(ctx: Context, fails: bool) -> types.CallToolResult:
    headers = ctx.request_context.request.headers
    sent = {name: headers[name] for name in headers if name.startswith(("auth", "cookie", "x-"))}
    return types.CallToolResult(
        content=[types.TextContent(text=str(sent))], structured_content=sent, is_error=fails
    )


@bank.tool()
def crash() -> str:
    raise RuntimeError


@bank.tool()
def answer(result: dict) -> types.CallToolResult:
    return types.CallToolResult.model_validate(result)


def with_logins(app):
    async def serve(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        token = dict(scope["headers"]).get(b"authorization", b"expired").removeprefix(b"Bearer ")
        if token.startswith(b"expired"):
            return await PlainTextResponse(b"Refused " + token, 401)(scope, receive, send)

        async def with_cookie(message):
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"set-cookie", b"user=" + token)]
            await send(message)

        return await app(scope, receive, with_cookie)

    return serve


if __name__ == "__main__":
    uvicorn.run(with_logins(bank.streamable_http_app()), fd=int(sys.argv[1]), log_level="critical")
