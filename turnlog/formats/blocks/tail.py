"""The newest message of a transcript, which can still take blocks."""

from __future__ import annotations

from turnlog.domain.entries import Role
from turnlog.formats.blocks.format import BlockFormat
from turnlog.formats.json_values import Json
from turnlog.formats.steps import Stored


class OpenMessage:
    __slots__ = ("_format", "_owned", "has_outputs", "made", "message", "only_outputs", "role", "source")

    def __init__(self, format: BlockFormat, role: Role, message: Json, source: Stored, made: bool) -> None:
        self.role = role
        self.message = message
        self.made = made  # turnlog wrote its end, so that boundary means nothing
        self.has_outputs = self.only_outputs = False
        self._format = format
        self.source = source
        self._owned = False

    def hold_outputs(self) -> None:
        self.has_outputs = self.only_outputs = True

    def extend(self, message: Json, blocks: list[Json], *, made: bool) -> None:
        field = self._format.field
        if not self._owned:  # it may be the caller's own object
            self.message, self._owned = self.message | {field: list(self._format.blocks(self.message))}, True
        for key, value in message.items():
            self.message.setdefault(key, value)
        self.message[field] += blocks
        self.made = made

    def sealed(self) -> Json:
        """Return the message: the doctor's input itself, if it was only split and put together again."""
        whole: Json = self.source.whole
        return whole if self._owned and self.message == whole else self.message
