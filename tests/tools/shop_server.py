"""A real MCP server for the tests: over stdio, or over HTTP on an inherited socket."""

import asyncio
import os
import sys

import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

PAY = {
    "properties": {
        "cents": {"type": "integer"},
        "unit": {"type": "string", "default": "EUR"},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        "memo": {"type": ["string", "null"]},
    },
    "$defs": {"Line": {"type": "object", "properties": {"count": {"type": "integer"}}}},
    "required": ["cents"],
}
NAMES = ["pay", "pid", "a.b", "a_b", "x" * 70, "fail", "die", "hang", "header"]


async def list_tools(ctx, params):
    start = int(params.cursor) if params and params.cursor else 0
    hints = types.ToolAnnotations(idempotent_hint=True, read_only_hint=True)
    tools = [
        types.Tool(
            name=name,
            input_schema={"type": "object", **(PAY if name == "pay" else {})},
            annotations=hints,
        )
        for name in NAMES[start : start + 4]
    ]
    more = start + 4 < len(NAMES)
    return types.ListToolsResult(tools=tools, next_cursor=str(start + 4) if more else None)


async def call_tool(ctx, params):
    text = params.name
    if text == "die":
        os._exit(1)
    elif text == "hang":
        await asyncio.sleep(100)
    elif text == "pid":
        text = str(os.getpid())
    elif text == "header":
        text = ctx.request.headers["x-shop"]
    elif text == "pay":
        text = "paid {cents} {unit}".format(**params.arguments)
        for key in ("lines", "memo"):
            if key in params.arguments:
                text += f" {key}={params.arguments[key]!r}"
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=text == "fail")


async def over_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    shop = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)
    if sys.argv[1:]:
        uvicorn.run(shop.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
    else:
        asyncio.run(over_stdio(shop))
