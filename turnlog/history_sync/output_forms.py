"""A framework's outputs beside the log's: which call each answers, whether it is stored, and how it is written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from turnlog.domain import texts
from turnlog.formats import get_format
from turnlog.formats.conversion import joined_text
from turnlog.formats.fingerprint import Atom, Fingerprint
from turnlog.formats.parts import Media, Text
from turnlog.history_sync.codec import Codec, HistoryItem, ItemGroup, fingerprint_of
from turnlog.history_sync.log_tail import LogTail
from turnlog.projections.transcript.step_page import LoggedCall, LoggedStep


class OutputForms:
    """It only reads."""

    def __init__(self, tail: LogTail, codec: Codec[Any]) -> None:
        self.tail = tail
        self.codec = codec

    def has_output(self, call: LoggedCall, output: HistoryItem) -> bool:
        """Say whether an output is one that the log has for a call, or one that a transcript has given in its place."""
        stored = self.tail.outputs(call)
        if any(self.codec.is_same(output, each) for each in stored):
            return True
        atoms = self.codec.fingerprint([output])
        if any(atoms == fingerprint_of(each) for each in stored):
            return True
        if stored and atoms[-1:] == (Atom("text", texts.SHORTENED),):
            return True
        if (step := self.tail.home_of(call.key)) is None:
            return False
        if atoms == (Atom("text", texts.IN_BACKGROUND),) and step.slot_of(call.key).detached:
            return True
        page = self.tail.page
        if any(each.version in page.overwritten and each.version in page.protected for each in stored):
            return True  # nothing shows what it said, so it is known by its call
        return bool(stored) and atoms in self._outputs_as_sent(step, call)

    def as_output_of(self, call: LoggedCall, output: HistoryItem, format: str) -> Any:
        """Write an output as a message in another format, or under the id that its call has in the log."""
        if format == self.codec.format and output.answers == call.call_id:
            return self.codec.write([output])[0]
        step, target, parts = self.tail.home_of(call.key), get_format(format), self.portable(output, format)
        assert step is not None
        slot = step.slot_of(call.key)
        has_files = target.media_in_outputs and any(isinstance(part, Media) for part in parts)
        return target.output_message(
            slot, [*map(target.encode, parts)] if has_files else joined_text(parts), output.failed
        )

    def portable(self, item: HistoryItem, format: str) -> list[Text | Media]:
        parts = get_format(self.codec.format).portable(self.codec.plain(item))
        return [part for part in parts if isinstance(part, Text | Media) and get_format(format).encode(part)]

    def calls_by_id(self, steps: Sequence[LoggedStep], response: ItemGroup | None) -> dict[str, list[LoggedCall]]:
        """Give the calls of these steps under the ids that a response has for them. A transcript may change ids."""
        forms = [step if step.messages else step.original for step in steps]
        calls = [call for form in forms for call in self.tail.calls(form)]
        given = response.calls if response else []
        found: dict[str, list[LoggedCall]] = {}
        known = {call.call_id for call in calls}
        for place, (id, name) in enumerate(given) if any(id not in known for id, _ in given) else ():
            # A transcript keeps the calls' order. It may leave some out, or else change a name too.
            is_whole = len(calls) == len(given) - place
            if call := next((call for call in calls if is_whole or call.name == name), None):
                found.setdefault(id, []).append(call)
                calls.remove(call)
        for call in calls:
            found.setdefault(call.call_id, []).append(call)
        return found

    def _outputs_as_sent(self, step: LoggedStep, call: LoggedCall) -> Iterator[Fingerprint]:
        for state in (state for state in (step, *step.earlier) if state.messages):
            for group in (group for items in self.codec.forms(state) for group in self.codec.group(items)):
                own = {id for id, calls in self.calls_by_id([step], group).items() if call in calls}
                yield from (self.codec.fingerprint([output]) for output in group.outputs if output.answers in own)
