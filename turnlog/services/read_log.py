"""Who read what: the line that a server logs for each read. It holds names and ids, and no content or query."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from turnlog.domain.results import ConversationPage
from turnlog.services.context import Caller
from turnlog.services.operations.exports import ExportPage

logger = logging.getLogger("turnlog.reads")

READ = "turnlog.read"  # the key of a request's `Read` in its ASGI scope
IDS_PER_LINE = 100
_LONGEST_ID = 800  # no conversation's is longer, and a refused request's may be
_LISTS = ("calls", "events", "hits", "rows", "effects")  # in which a result lists things of any conversations


@dataclass(slots=True)
class Read:
    """What is known of a read, which is filled in as its request is served."""

    route: str | None  # the method and the path's template. None if it was refused before routing
    conversation: str | None = None
    owner: str | None = None  # whose export it is
    tenant: str | None = None
    key: str | None = None  # its name
    key_id: str | None = None
    actor: str | None = None  # the person that the key's holder has named
    status: int | None = None  # where the response's would not tell of a refusal
    shown: dict[str, None] = field(default_factory=dict)  # the other conversations, in order
    is_idle_poll: bool = False

    def admit(self, caller: Caller) -> None:
        """Give it the key's own caller, before that acts for anyone."""
        self.tenant, self.key = caller.tenant, caller.actor

    def show(self, conversations: Iterable[str]) -> None:
        self.shown.update((id, None) for id in conversations if id != self.conversation)

    def log(self, status: int) -> None:
        """Write it down. What a feed shows after that goes on a line of its own."""
        shown, self.shown = list(self.shown), {}
        if self.is_idle_poll or not logger.isEnabledFor(logging.INFO):
            return
        for start in range(0, len(shown) or 1, IDS_PER_LINE):
            fields = {
                "route": self.route,
                "status": self.status or status,
                "tenant": self.tenant,
                "key": self.key,
                "key_id": self.key_id,
                "actor": self.actor,
                "conversation_id": self.conversation and self.conversation[:_LONGEST_ID],
                "owner": self.owner and self.owner[:_LONGEST_ID],
                "shown": shown[start : start + IDS_PER_LINE],
            }
            # `repr` quotes each id, and escapes whatever could begin a line or reorder one.
            text = " ".join([f"{name}={value!r}" for name, value in fields.items() if value])
            logger.info("Read %s", text, extra={"fields": fields})


def conversations_in(result: Any) -> list[str]:
    """The conversations that an operation's result shows something of, as far as it names them."""
    if isinstance(result, ConversationPage):
        return [info.id for info in result.conversations]
    if isinstance(result, ExportPage):
        return result.conversation_ids
    lists = [items for name in _LISTS if type(items := getattr(result, name, None)) is list]
    named = [item for items in ([result], *lists) if items and hasattr(items[0], "conversation_id") for item in items]
    return [item.conversation_id for item in named if item.conversation_id]
