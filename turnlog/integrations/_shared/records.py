"""What a framework must persist that is no message, such as its state.

Records go in a conversation of their own, so that no model is sent them. Each is a system message with a label as its
text, and the record in the field that transcripts leave out.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from turnlog.client.conversation import Conversation
from turnlog.domain.errors import OnHold, UnknownConversation
from turnlog.domain.results import Event
from turnlog.domain.retention import KEPT_WHILE
from turnlog.services.operations import reads

_FIELD = "turnlog"


@dataclass(frozen=True)
class StoredRecord:
    version: int
    data: Any


class Records:
    def __init__(self, chat: Conversation, label: str) -> None:
        self._chat, self._label = chat, label

    def append(self, records: Sequence[Any], expected_version: int) -> int:
        """Store all or none, each under a version of its own, and give the last.

        The version keeps a record from following an erasure or a redaction that its writer has not seen.
        """
        messages = [{"role": "system", "content": self._label, _FIELD: {"record": record}} for record in records]
        return self._chat.append(messages, "openai-chat", expected_version=expected_version).version

    def begin(self, **details: Any) -> int:
        """Give the records a parent or an owner, whose removals reach them. Gives the version to append at."""
        return self._chat.update(**details).version

    def keep_while(self, prefix: str) -> None:
        """Have a purge leave the records, if there are any, while a conversation whose id begins so is in use."""
        with suppress(UnknownConversation):
            if (self._chat.info().metadata or {}).get(KEPT_WHILE) != prefix:
                self._chat.update(metadata={KEPT_WHILE: prefix})

    def erase_if_empty(self) -> None:
        with suppress(UnknownConversation, OnHold):
            if self.newest() is None:
                self._chat.erase()

    def version(self) -> int:
        try:
            return self._chat.info().version
        except UnknownConversation:
            return 0

    def last(self, count: int | None, version: int) -> list[StoredRecord]:
        """The last records up to a version, oldest first. None asks for all."""
        found: list[StoredRecord] = []
        while version > 0 and (count is None or len(found) < count):
            after = 0 if count is None else max(version - count + len(found), 0)
            found = self._between(after, version) + found
            version = after
        return found

    def newest(self, version: int | None = None) -> StoredRecord | None:
        return next(iter(self.last(1, self.version() if version is None else version)), None)

    def _between(self, after: int, until: int) -> list[StoredRecord]:
        events: list[Event] = []
        while after < until:  # not `chat.events`, which reads on to the end
            page = reads.read_events(self._chat._backend, self._chat._at(), after=after, limit=min(until - after, 1000))
            events += page.events
            after = page.events[-1].version if page.events else until
        messages = [(event.version, event.data["message"]) for event in events if "message" in event.data]
        return [StoredRecord(version, message[_FIELD]["record"]) for version, message in messages if _FIELD in message]


def path(*parts: str) -> str:
    """A conversation id from several ids, which may hold slashes themselves."""
    return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)
