"""Adding a webhook."""

from __future__ import annotations

import secrets
from collections.abc import Sequence

from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.domain.events import EVENT_TYPES
from turnlog.services.context import check_tenant
from turnlog.services.endpoints import Endpoint
from turnlog.storage.database import Database
from turnlog.storage.notifications import Notifications
from turnlog.storage.queries.webhooks import WebhookQueries, WebhookRow


def add_webhook(
    database: Database, tenant: str, endpoint: Endpoint, types: Sequence[str], *, with_content: bool = False
) -> WebhookRow:
    """Have the tenant's events of these types delivered, from now on."""
    check_tenant(tenant)
    known = sorted(event_type.__name__ for event_type in EVENT_TYPES.values())
    if not types or (unknown := [name for name in types if name not in known]):
        fault = f"There is no event type {quoted(unknown[0])}" if types else "Name at least one event type"
        raise InvalidRequest(f"{fault}. The types are {', '.join(known)}.")
    position = Notifications(database).catch_up()
    webhook = WebhookRow(f"wh_{secrets.token_hex(6)}", tenant, *endpoint, sorted(set(types)), with_content, position)
    WebhookQueries(database).insert(webhook)
    return webhook
