"""Google ADK: a session service, and a plugin.

app = App(name="support", root_agent=agent, plugins=[TurnlogPlugin(store)])
runner = Runner(app=app, session_service=TurnlogSessionService(store))
"""

# ruff: noqa: E402
from turnlog.integrations._shared.extras import require

require("adk", "google")
require("adk", "google.adk")

from turnlog.integrations.adk._plugin import TurnlogPlugin
from turnlog.integrations.adk._sessions import TurnlogSessionService, conversation_id

__all__ = ["TurnlogPlugin", "TurnlogSessionService", "conversation_id"]
