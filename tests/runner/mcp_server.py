"""MCP servers: one that a test scripts, and as a program a small shop, on stdio or on an inherited socket."""

import inspect
import os
import socket
import sys

import uvicorn
from mcp import types
from mcp.server import MCPServer, Server


class Scripted:
    """Lists two tools on each page, and gives the next of `results`: a result, an error to raise, or a function."""

    def __init__(self):
        self.reset()
        self.app = Server("scripted", on_list_tools=self._list, on_call_tool=self._call).streamable_http_app()

    def reset(self):
        self.tools, self.results, self.calls, self.cursor_after = [], [], [], None
        self.offer("act")

    def offer(self, *names, schema=None, **fields):
        self.tools = [types.Tool(name=name, input_schema=schema or {"type": "object"}, **fields) for name in names]

    async def _list(self, context, params):
        start = int((params and params.cursor) or 0)
        cursor = str(start + 2) if start + 2 < len(self.tools) else self.cursor_after and self.cursor_after(start)
        return types.ListToolsResult(tools=self.tools[start : start + 2], next_cursor=cursor)

    async def _call(self, context, params):
        self.calls.append(params)
        result = self.results.pop(0) if self.results else {"content": [{"type": "text", "text": params.name}]}
        if isinstance(result, Exception):
            raise result
        if inspect.iscoroutinefunction(result):
            await result()
        return types.CallToolResult.model_validate(result)


def shop():
    server = MCPServer("shop", log_level="ERROR")

    @server.tool()
    def sizes(item: str) -> list[str]:
        """List an item's sizes."""
        return [f"{item} S", f"{item} M"]

    @server.tool()
    def die() -> str:
        os._exit(1)

    return server


if __name__ == "__main__":
    if len(sys.argv) == 1:
        shop().run()
    else:
        config = uvicorn.Config(shop().streamable_http_app(), log_config=None, ws="none")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
