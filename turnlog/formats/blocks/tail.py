"""The newest message of a transcript, which can still take blocks."""

from __future__ import annotations

from dataclasses import dataclass

from turnlog.domain.entries import Role
from turnlog.formats.blocks.format import BlockFormat
from turnlog.formats.json_values import Json
from turnlog.formats.steps import Stored


@dataclass(slots=True, eq=False)
class OpenMessage:
    format: BlockFormat
    role: Role
    message: Json
    source: Stored
    made: bool  # turnlog wrote its end, so that boundary means nothing
    has_outputs: bool = False
    only_outputs: bool = False
    _owned: bool = False

    def hold_outputs(self) -> None:
        self.has_outputs = self.only_outputs = True

    def extend(self, message: Json, blocks: list[Json], *, made: bool) -> None:
        field = self.format.field
        if not self._owned:  # it may be the caller's own object
            self.message, self._owned = self.message | {field: list(self.format.blocks(self.message))}, True
        for key, value in message.items():
            self.message.setdefault(key, value)
        self.message[field] += blocks
        self.made = made

    def sealed(self) -> Json:
        """Return the message: the doctor's input itself, if it was only split and put together again."""
        whole: Json = self.source.whole
        return whole if self._owned and self.message == whole else self.message
