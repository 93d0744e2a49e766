"""The part of the Python face that a chat product shows to people: messages, their branches and files, and search."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from turnlog.domain.results import EditResult
from turnlog.projections.messages.results import AnnotationResult, MessagePage
from turnlog.services.operations import details as annotating
from turnlog.services.operations import message_pages, search
from turnlog.services.operations.base import Address, Backend
from turnlog.services.search.hits import SearchPage


class ShowingMessages:
    _backend: Backend
    _conversation_id: str
    _turn_id: str | None

    def messages(self, *, limit: int = 50, before: str | None = None, after: str | None = None) -> MessagePage:
        """Get a page of messages for people, in reading order: the newest, or those before or after a message."""
        at = Address(self._conversation_id)
        return message_pages.read_messages(self._backend, at, limit=limit, before=before, after=after)

    def file(self, file_id: str) -> bytes:
        """Get the bytes of a `file` part, by its id."""
        return message_pages.read_file(self._backend, Address(self._conversation_id, file_id)).data

    def annotate(self, message_id: str, metadata: Mapping[str, Any]) -> AnnotationResult:
        """Merge keys into a message's metadata, which no provider sees. A value of None removes its key."""
        return annotating.annotate(self._backend, Address(self._conversation_id, message_id), metadata=metadata)

    def switch(self, message_id: str, *, expected_version: int | None = None) -> EditResult:
        """Make a message's branch the live one, as it was when it was last live."""
        return message_pages.switch(
            self._backend,
            Address(self._conversation_id),
            message_id=message_id,
            turn_id=self._turn_id,
            expected_version=expected_version,
        )

    def rewind_before(self, message_id: str, *, expected_version: int | None = None) -> EditResult:
        """Go back to just before a message, to edit or regenerate it. What is appended next becomes its sibling."""
        return message_pages.rewind_before(
            self._backend,
            Address(self._conversation_id),
            message_id=message_id,
            turn_id=self._turn_id,
            expected_version=expected_version,
        )


class Searching:
    _backend: Backend

    def search(
        self,
        query: str,
        *,
        owner: str | None = None,
        limit: int = 20,
        cursor: str | None = None,
        wait_seconds: float = 1,
    ) -> SearchPage:
        """Find the messages and titles that have all these words, newest first.

        It first indexes what is new, for about `wait_seconds` at most. The answer's `behind` says if more is left.
        """
        return search.search(
            self._backend, Address(), query=query, owner=owner, limit=limit, cursor=cursor, wait_seconds=wait_seconds
        )
