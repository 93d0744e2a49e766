"""Google ADK: a session service, and a plugin.

app = App(name="support", root_agent=agent, plugins=[TurnlogPlugin(store)])
runner = Runner(app=app, session_service=TurnlogSessionService(store))
"""

# ruff: noqa: E402
from turnlog.integrations._shared.extras import require, require_private

require("adk", "google")
require_private(
    "google-adk",
    "2.17",
    "google.adk.agents._callback_metadata:CallbackType",
    "google.adk.agents:InvocationContext._parent_invocation_id",
    "google.adk.flows.llm_flows.tools._caller:_build_function_response_content",
    "google.adk.sessions:BaseSessionService._apply_temp_state",
    "google.adk.sessions:BaseSessionService._commit_event_to_session",
    "google.adk.sessions:BaseSessionService._trim_temp_delta_state",
    "google.adk.sessions:Session._storage_update_marker",
    "google.adk.tools.base_tool:BaseTool._defers_response",
    "google.adk.utils._callback_pipeline:_run_callbacks",
    "google.adk.utils._callback_pipeline:_stop_on_non_none",
)
require("adk", "google.adk")

from turnlog.integrations.adk._plugin import TurnlogPlugin
from turnlog.integrations.adk._sessions import TurnlogSessionService, conversation_id

__all__ = ["TurnlogPlugin", "TurnlogSessionService", "conversation_id"]
