"""The service as an MCP server on standard input and output."""

import asyncio
import sys
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any, get_origin

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import TypeAdapter, create_model
from pydantic_core import to_json, to_jsonable_python

from ise_dspy.errors import IseError, unknown_name
from ise_dspy.serving.async_service import AsyncService
from ise_dspy.serving.messages import without_lone_surrogates
from ise_dspy.serving.operations import OPERATIONS, Operation

INSTRUCTIONS = "Call `decide` before you speak up unasked, and speak only on ACT. Call `pending` from time to time."


async def serve_mcp(service: AsyncService) -> None:
    running: set[asyncio.Task] = set()

    async def list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(name, operation) for name, operation in OPERATIONS.items()])

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        gone = asyncio.get_running_loop().create_future()
        try:
            if (operation := OPERATIONS.get(call.name)) is None:
                raise unknown_name("tool", call.name[:100], OPERATIONS)
            running.add(
                task := asyncio.create_task(operation.run(service, operation.takes.of(call.arguments or {}), gone))
            )
            task.add_done_callback(running.discard)
            result = await asyncio.shield(task)
        except asyncio.CancelledError:
            gone.set_result(None)
            raise
        except IseError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        structured = to_jsonable_python({"result": result} if isinstance(result, list) else result)
        text = types.TextContent(text=to_json(result).decode())
        return types.CallToolResult(content=[text], structured_content=structured)

    server = Server(
        "ise", version=version("ise-dspy"), instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    lines: Any = _lines()
    async with stdio_server(lines) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
    await asyncio.gather(*running, return_exceptions=True)
    await service.log.close()


def _tool(name: str, operation: Operation) -> types.Tool:
    # Structured content is an object, so a list goes under `result`, as in the SDK's own servers.
    gives = create_model("Result", result=operation.gives) if get_origin(operation.gives) is list else operation.gives
    return types.Tool(
        name=name,
        description=operation.description,
        input_schema=operation.takes.model_json_schema(),
        output_schema=TypeAdapter(gives).json_schema(mode="serialization"),
    )


async def _lines() -> AsyncIterator[str]:
    async for line in anyio.wrap_file(sys.stdin.buffer):
        yield without_lone_surrogates(line).decode("utf-8", "replace")
