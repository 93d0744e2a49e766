"""What a client is told of calls and errors. Server-sent events and published chunks have the same fields."""

from __future__ import annotations

from typing import Any

from turnlog.runner.results import RunError, ToolActivity

# Only these errors are explained to the client. Others may quote a provider or a database, and go to the log.
_EXPLAINED = ("invalid_request", "invalid_message", "limit_exceeded", "too_large", "turn_in_progress")


def tool_use_fields(call: ToolActivity) -> dict[str, Any]:
    more = {"arguments": call.arguments, "on_client": call.on_client, "needs_approval": call.needs_approval}
    return _call_fields(call) | more | ({"conversation_id": call.conversation_id} if call.conversation_id else {})


def tool_result_fields(call: ToolActivity) -> dict[str, Any]:
    return _call_fields(call) | {"output": call.output}


def error_fields(error: RunError) -> dict[str, Any]:
    message = error.detail if error.code in _EXPLAINED else f"The turn failed: {error.code}."
    return {"error": {"code": error.code, "message": message}}


def _call_fields(call: ToolActivity) -> dict[str, Any]:
    return {"key": call.key, "call_id": call.call_id, "name": call.name, "status": call.status}
