"""Strands: a session manager, which brings its own hooks.

agent = Agent(model, tools=tools, session_manager=TurnlogSessionManager(store, "ticket-42"))
"""

# ruff: noqa: E402
from turnlog.integrations._shared.extras import require

require("strands", "strands")

from turnlog.integrations.strands._manager import TurnlogSessionManager

__all__ = ["TurnlogSessionManager"]
