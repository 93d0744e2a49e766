"""The codec for a list that already holds a provider's own messages. They are stored as they are."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from turnlog.domain import jsonio, texts
from turnlog.domain.commands import FormatName
from turnlog.domain.entries import CallSpec, Entry
from turnlog.domain.limits import MOST_DEPTH
from turnlog.formats import get_format
from turnlog.formats.parts import joined_text
from turnlog.formats.steps import Step
from turnlog.projections.transcript.sequence import PlacedStep
from turnlog.services.sync.codec import Codec, HistoryPiece
from turnlog.services.sync.step_messages import keeping, kept_in, shown


class Share(NamedTuple):
    """A piece's value: one entry of a message."""

    entry: Entry
    whole: Any
    of: int  # the entries in `whole`


class ProviderCodec(Codec[Any]):
    def __init__(self, format: FormatName) -> None:
        self.format = format
        self._rules = get_format(format)

    def split(self, message: Any) -> list[HistoryPiece]:
        # The store applies its own limits when the message is appended.
        return self._split(jsonio.loads(jsonio.dumps_checked(jsonio.plain(message), MOST_DEPTH)))

    def join(self, pieces: Sequence[HistoryPiece]) -> list[Any]:
        messages = []
        for _, run in groupby((piece.value for piece in pieces), key=lambda share: id(share.whole)):
            shares = list(run)
            whole = len(shares) == shares[0].of
            messages += [shares[0].whole] if whole else [share.entry.message for share in shares]
        return messages

    def write(self, pieces: Sequence[HistoryPiece]) -> list[Any]:
        return self.join(pieces)

    def plain(self, piece: HistoryPiece) -> Any:
        return piece.value.entry.message

    def read(self, step: Step) -> list[HistoryPiece]:
        return [piece for message in self.messages_of(step) for piece in self._split(message)]

    def messages_of(self, step: Step) -> list[Any]:
        kept = self._kept(step)
        return shown(step, self.format) if kept is None else [kept["message"]]

    def owns(self, step: Step) -> bool:
        if isinstance(step, PlacedStep) and step.notice:
            return False
        return bool(step.messages) and step.messages[0].format == self.format and self._kept(step) is None

    def error_output(self, response: HistoryPiece, call_id: str, name: str, text: str) -> HistoryPiece:
        calls: Sequence[CallSpec] = response.value.entry.calls
        call = next(call for call in calls if (call.call_id or call.name) == call_id)
        return self._split(self._rules.output_message(call, text, True))[0]

    def note(self, piece: HistoryPiece) -> Any:
        entry = piece.value.entry
        label = texts.orphan_label(entry.name or "", entry.call_id, is_error=entry.is_error)
        return self.keep(entry.message, f"{label}\n{joined_text(self._rules.parts(entry.message))}")

    def keep(self, message: Any, text: str) -> Any:
        """Make a note that gives this codec the message back, and any other reader the text."""
        return keeping({"role": "user", "content": text}, self.format, None, message)

    def _kept(self, step: Step) -> dict[str, Any] | None:
        if step.role != "user" or step.messages[0].format != "openai-chat":
            return None
        return kept_in(jsonio.loads(step.messages[0].json), self.format)

    def _split(self, message: Any) -> list[HistoryPiece]:
        entries = self._rules.read(message)
        return [
            HistoryPiece(
                entry.role,
                Share(entry, message, len(entries)),
                calls=[(c.call_id or c.name, c.name) for c in entry.calls if not c.hosted and not c.background],
                background=[call.call_id for call in entry.calls if call.background],
                answers=entry.call_id or entry.name or "",
                failed=entry.is_error,
                interim=entry.interim,
            )
            for entry in entries
        ]
