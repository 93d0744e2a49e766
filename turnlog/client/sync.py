"""The part of the Python face for a loop that keeps its own list of messages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from turnlog.domain.commands import FormatName
from turnlog.domain.errors import InvalidRequest
from turnlog.history_sync.operation import sync
from turnlog.projections.transcript.result import Transcript
from turnlog.services.operations.base import Address, Backend


class Syncing:
    _backend: Backend
    _conversation_id: str
    _turn_id: str | None
    _seen: int | None = None  # the version that a turn's next response answers

    def sync(self, messages: Iterable[Any], format: FormatName, *, profile: str | None = None) -> Transcript:
        """Store what is new in your list, once, and get the transcript to send, with what the list had lost.

        A list that was edited makes a branch. Raises `CallsOpen`, after storing, while a call has no output.
        """
        if isinstance(messages, Mapping | str) or hasattr(messages, "model_dump") or not isinstance(messages, Iterable):
            raise InvalidRequest("messages must be a list: all that your loop holds of the conversation.")
        self._flush()
        at = Address(self._conversation_id)
        transcript = sync(
            self._backend,
            at,
            format=format,
            messages=list(messages),
            profile=profile,
            turn_id=self._turn_id,
            based_on=self._seen,
        )
        self._has_seen(transcript.version)
        return transcript

    def _flush(self) -> None:
        """A turn stores the chunks that it has published."""

    def _has_seen(self, version: int) -> None:
        """Only a turn takes note."""
