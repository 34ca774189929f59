"""The official Python client, on both transports and revisions: `python_client.py URL COMMAND...`."""

import asyncio
import sys
from typing import cast

from mcp import Client, MCPError, StdioServerParameters
from mcp.types import RequestParamsMeta, TextResourceContents

INVALID_PARAMS = -32602
TRACE = cast(RequestParamsMeta, {"trace_id": "order-7"})


async def check(server: str | StdioServerParameters, mode: str, revision: str) -> None:
    async with Client(server, mode=mode) as client:
        assert client.protocol_version == revision, client.protocol_version
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["echo"].input_schema["required"] == ["text"]
        assert tools["echo"].output_schema  # so the client checks each result against it

        result = await client.call_tool("echo", {"text": "合同"}, meta=TRACE)
        assert not result.is_error, result
        assert result.structured_content["data"] == {"text": "合同"}
        assert result.structured_content["meta"]["trace_id"] == "order-7"

        result = await client.call_tool("echo", {})
        assert result.is_error
        assert result.structured_content["error"]["code"] == "INVALID_PARAMS"

        code = None
        try:
            await client.call_tool("absent", {})
        except MCPError as error:
            code = error.code
        assert code == INVALID_PARAMS

        [contents] = (await client.read_resource("skill://guide/SKILL.md")).contents
        assert isinstance(contents, TextResourceContents)
        assert "Say hello." in contents.text
        assert (await client.get_prompt("guide")).messages


async def main() -> None:
    url, command, *args = sys.argv[1:]
    servers: dict[str, str | StdioServerParameters] = {
        "stdio": StdioServerParameters(command=command, args=args),
        "http": url,
    }
    for transport, server in servers.items():
        for mode, revision in ("legacy", "2025-11-25"), ("auto", "2026-07-28"):
            await check(server, mode, revision)
            print(f"ok: Python client, {transport}, {revision}")


if __name__ == "__main__":
    asyncio.run(main())
