"""Strands: a session manager, which brings its own hooks.

agent = Agent(model, tools=tools, session_manager=TurnlogSessionManager(store, "ticket-42"))
"""

# ruff: noqa: E402
from turnlog.integrations._shared.extras import require, require_private

require("strands", "strands")
require_private(
    "strands-agents",
    "1.70",
    "strands.tools._tool_helpers:generate_missing_tool_result_content",
    "strands.types._events:ToolInterruptEvent",
)

from turnlog.integrations.strands._manager import TurnlogSessionManager

__all__ = ["TurnlogSessionManager"]
