"""The service as an MCP server with two tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from ise_dspy.errors import IseError
from ise_dspy.serving.messages import Id, Label, Scenario, Threshold, User
from ise_dspy.serving.service import Service


def server_of(service: Service) -> MCPServer:
    server = MCPServer("ise", instructions="Call `decide` before you speak up unasked, and speak only on ACT.")

    @server.tool()
    async def decide(scenario: Scenario, user: User = None, threshold: Threshold = None) -> dict[str, Any]:
        """Decide whether the assistant should speak up now (ACT) or stay silent (ABSTAIN). The verdict has an id."""
        with _as_tool_errors():
            return vars(await service.adecide(scenario, user=user, threshold=threshold))

    @server.tool()
    async def feedback(id: Id, label: Label) -> dict[str, Any]:
        """Record what the right verdict was: ACT if the user welcomed it, ABSTAIN if they did not."""
        with _as_tool_errors():
            await service.afeedback(id, label)
        return {"id": id, "label": label.strip().upper()}

    return server


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except IseError as error:
        raise ToolError(str(error)) from None
