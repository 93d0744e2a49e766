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
from turnlog.formats.conversion import joined_text
from turnlog.formats.steps import Step
from turnlog.history_sync.codec import Codec, HistoryItem, keeping, kept_in, shown
from turnlog.projections.transcript.sequence import PlacedStep


class Share(NamedTuple):
    """A item's value: one entry of a message."""

    entry: Entry
    whole: Any
    of: int  # the entries in `whole`


class ProviderCodec(Codec[Any]):
    def __init__(self, format: FormatName) -> None:
        self.format = format
        self._rules = get_format(format)

    def split(self, message: Any) -> list[HistoryItem]:
        # The store applies its own limits when the message is appended.
        return self._split(jsonio.loads(jsonio.dumps_checked(jsonio.plain(message), MOST_DEPTH)))

    def join(self, items: Sequence[HistoryItem]) -> list[Any]:
        messages = []
        for _, run in groupby((item.value for item in items), key=lambda share: id(share.whole)):
            shares = list(run)
            whole = len(shares) == shares[0].of
            messages += [shares[0].whole] if whole else [share.entry.message for share in shares]
        return messages

    def write(self, items: Sequence[HistoryItem]) -> list[Any]:
        return self.join(items)

    def plain(self, item: HistoryItem) -> Any:
        return item.value.entry.message

    def read(self, step: Step) -> list[HistoryItem]:
        return [item for message in self.messages_of(step) for item in self._split(message)]

    def messages_of(self, step: Step) -> list[Any]:
        kept = self._kept(step)
        return shown(step, self.format) if kept is None else [kept["message"]]

    def owns(self, step: Step) -> bool:
        if isinstance(step, PlacedStep) and step.notice:
            return False
        return bool(step.messages) and step.messages[0].format == self.format and self._kept(step) is None

    def error_output(self, response: HistoryItem, call_id: str, name: str, text: str) -> HistoryItem:
        calls: Sequence[CallSpec] = response.value.entry.calls
        call = next(call for call in calls if (call.call_id or call.name) == call_id)
        return self._split(self._rules.output_message(call, text, True))[0]

    def note(self, item: HistoryItem) -> Any:
        entry = item.value.entry
        label = texts.orphan_label(entry.name or "", entry.call_id, is_error=entry.is_error)
        return self.keep(entry.message, f"{label}\n{joined_text(self._rules.portable(entry.message))}")

    def keep(self, message: Any, text: str) -> Any:
        """Make a note that gives this codec the message back, and any other reader the text."""
        return keeping({"role": "user", "content": text}, self.format, None, message)

    def _kept(self, step: Step) -> dict[str, Any] | None:
        if step.role != "user" or step.messages[0].format != "openai-chat":
            return None
        return kept_in(jsonio.loads(step.messages[0].json), self.format)

    def _split(self, message: Any) -> list[HistoryItem]:
        entries = self._rules.read(message)
        return [
            HistoryItem(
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
