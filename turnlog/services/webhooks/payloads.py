"""What a webhook is told of an event."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain.ids import minted_version
from turnlog.domain.tool_calls import idempotency_key
from turnlog.services.operations.presenters import show_calls, show_event
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.webhooks import Delivery, WebhookRow

# The fields that hold an id, a name, a time or one of turnlog's own words. Any other text counts as content, and so
# does a field that a later event adds.
_LABELS = {
    *("key", "call_id", "turn_id", "response_id", "source", "resumes", "message_id", "receipt_id"),
    *("input_id", "call_key", "child", "agent"),
    *("name", "actor", "provider", "model", "format", "expires_at", "due_at"),
    *("role", "state", "scope", "outcome", "cause", "failure", "disposition", "action", "scenario"),
}
_ANY_JSON = {"data", "metadata", "original", "raw_usage", "context"}  # content, even where it is a bare number
_WORDED_REASONS = (ev.ToolCallAborted, ev.TurnEnded, ev.AnswerWaived)  # elsewhere a reason is free text


def id_of(delivery: Delivery) -> str:
    """A restored database uses positions and versions again, but a commit's id is random."""
    event = f"{delivery.webhook}/{delivery.conversation}/{delivery.version}/{delivery.commit_id}"
    return delivery.sent_as or f"msg_{blake2b(event.encode(), digest_size=16).hexdigest()}"


def payload_of(log: EventLog, webhook: WebhookRow, delivery: Delivery, event: ev.DomainEvent) -> dict[str, Any]:
    shown, stream = show_event(event), event.originator_id
    labels = _LABELS | {"reason"} if isinstance(event, _WORDED_REASONS) else _LABELS
    data = {
        name: value
        for name, value in shown.data.items()
        if webhook.with_content or name in labels or (isinstance(value, int | float) and name not in _ANY_JSON)
    }
    if (version := minted_version(data.get("key") or "")) and (call := log.call_at(stream, version)):
        data |= {"name": call.name, "call_id": call.call_id, "idempotency_key": idempotency_key(stream, call)}
        if webhook.with_content:
            data["arguments"] = show_calls(log, stream, [call])[0].arguments
    place = {"conversation_id": delivery.conversation, "version": max(0, shown.version), "position": delivery.position}
    return {"type": shown.type, "timestamp": shown.at, "data": {**data, "tenant": webhook.tenant, **place}}
