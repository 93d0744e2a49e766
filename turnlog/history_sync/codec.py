"""What history sync needs to know of a framework's messages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from turnlog.domain import jsonio
from turnlog.domain.commands import FormatName
from turnlog.domain.entries import Role
from turnlog.formats import get_format
from turnlog.formats.fingerprint import Fingerprint, fingerprint
from turnlog.formats.json_values import KEPT_FIELD
from turnlog.formats.parts import Compaction
from turnlog.formats.steps import Output, Step, Stored

M = TypeVar("M")


@dataclass(eq=False)
class HistoryItem:
    """A message, or the share of one that holds a single tool output."""

    role: Role
    value: Any  # the codec's own
    id: str | None = None  # tells it from any other, even after the framework has saved and loaded it
    calls: Sequence[tuple[str, str]] = ()  # of a response: the id and the name of each call that needs an output
    background: Sequence[str] = ()  # and the ids of those that a later request may answer
    answers: str = ""  # of an output: its call's id
    failed: bool = False
    interim: bool = False  # it says that the tool is still running, and the real output stands where it comes
    stand_in: bool = False  # it is the framework's own patch for an output that it lost


@dataclass(eq=False)
class ItemGroup:
    """An input, a response with the outputs of its calls, or an output that stands apart from its call."""

    heads: list[HistoryItem]  # several only in a format that spreads one response over several messages
    outputs: list[HistoryItem] = field(default_factory=list)

    @property
    def role(self) -> Role:
        return self.heads[0].role

    @property
    def id(self) -> str | None:
        return self.heads[0].id

    @property
    def items(self) -> list[HistoryItem]:
        return self.heads + self.outputs

    @property
    def calls(self) -> list[tuple[str, str]]:
        return [call for head in self.heads for call in head.calls]

    @property
    def unanswered(self) -> list[tuple[str, str]]:
        calls = self.calls
        for output in self.outputs:
            if call := next((call for call in calls if call[0] == output.answers), None):
                calls.remove(call)
        return calls


class Codec(ABC, Generic[M]):
    """Translates between a framework's messages, of type `M`, and the log's, in `format`."""

    format: FormatName

    @abstractmethod
    def split(self, message: M) -> list[HistoryItem]: ...

    @abstractmethod
    def join(self, items: Sequence[HistoryItem]) -> list[M]:
        """Undo `split`, for any run of items."""

    @abstractmethod
    def write(self, items: Sequence[HistoryItem]) -> list[Any]:
        """Give the messages to store."""

    @abstractmethod
    def read(self, step: Step) -> list[HistoryItem]:
        """Give a step's messages, and then its outputs in the step's order."""

    @abstractmethod
    def owns(self, step: Step) -> bool:
        """Say whether this codec may have written a step."""

    @abstractmethod
    def error_output(self, response: HistoryItem, call_id: str, name: str, text: str) -> HistoryItem:
        """Make an output for a call that has none."""

    def stored_id(self, step: Step) -> str | None:
        """The `id` of a step's first item."""
        return None

    def plain(self, item: HistoryItem) -> Any:
        """An item as a message in `format`, for comparing. It need not hold all that `write` keeps."""
        return self.write([item])[0]

    def note(self, item: HistoryItem) -> Any:
        """An OpenAI Chat message that keeps an output whose call the log lacks, or None to leave it unstored."""
        return None

    def order(self, step: Step, as_sent: list[Output]) -> list[Output]:
        """Put a step's outputs in the order in which the framework sends them."""
        return as_sent

    def forms(self, step: Step) -> Iterator[list[HistoryItem]]:
        """Yield each way in which a history may hold a step, the likeliest first."""
        yield self.read(step)

    def messages_of(self, step: Step) -> list[M]:
        return self.join(self.read(step))

    def items(self, messages: Iterable[M]) -> list[HistoryItem]:
        return [item for message in messages for item in self.split(message)]

    def is_same(self, item: HistoryItem, stored: Stored) -> bool:
        """Say whether an item is a stored message, field for field."""
        return stored.format == self.format and jsonio.dumps(self.plain(item)) == stored.json

    def fingerprint(self, items: Iterable[HistoryItem]) -> Fingerprint:
        return fingerprint(part for item in items for part in get_format(self.format).parts(self.plain(item)))

    def group(self, items: Iterable[HistoryItem]) -> list[ItemGroup]:
        """Put each output with the newest response that has its call, however far from it the output stands.

        A call's second output is dropped, unless the first was a stand-in.
        """
        spans = get_format(self.format).spans_messages
        groups: list[ItemGroup] = []
        owners: dict[str, ItemGroup] = {}
        background: set[str] = set()
        previous = None
        for item in items:
            if item.role == "output" and (owner := owners.get(item.answers)):
                _add_output(owner, item)
                if item.interim:
                    del owners[item.answers]
                    background.add(item.answers)
            elif item.role == "output" and item.answers in background and groups[-1].unanswered:
                groups[-1].outputs.append(item)  # among the outputs that it came between
            elif spans and item.role == previous == "model":
                groups[-1].heads.append(item)
            else:
                groups.append(ItemGroup([item]))
            owners.update((id, groups[-1]) for id, _ in item.calls)
            background.update(item.background)
            previous = item.role
        return groups


def fingerprint_of(stored: Stored) -> Fingerprint:
    return fingerprint(get_format(stored.format).parts(jsonio.loads(stored.json)))


def _add_output(response: ItemGroup, output: HistoryItem) -> None:
    given = [item for item in response.outputs if item.answers == output.answers]
    if len(given) < sum(id == output.answers for id, _ in response.calls):
        response.outputs.append(output)
    elif given[-1].stand_in:
        response.outputs[response.outputs.index(given[-1])] = output


def shown(step: Step, format: str) -> list[Any]:
    """A step exactly as it was stored where that says it all, and else as a transcript renders it."""
    if step.label is not None or (step.calls and any(slot.dropped for slot in step.calls)):
        return rendered([step], format)
    messages = []
    for message in step.messages:
        if message.format != format or (b'"compaction"' in message.json and _has_an_empty_compaction(message)):
            return rendered([step], format)
        messages.append(jsonio.loads(message.json))
    for output in step.outputs:
        # Some kinds of output have no place for an abort's text, which then renders as a message of its own.
        is_apart = output.built and output.call.kind != "function"
        if output.message.format != format or output.max_characters is not None or is_apart:
            return rendered([step], format)
        messages.append(jsonio.loads(output.message.json))
    return messages


def _has_an_empty_compaction(message: Stored) -> bool:
    """A redaction leaves such a one, and its provider would refuse it."""
    parts = get_format(message.format).parts(jsonio.loads(message.json))
    return any(isinstance(part, Compaction) and part.is_empty for part in parts)


def rendered(steps: Iterable[Step], format: str, profile: str | None = None) -> list[Any]:
    renderer = get_format(format).renderer(profile)
    for step in steps:
        renderer.feed(step)
    return [jsonio.loads(message) for message in renderer.result().messages]


def keeping(chat: dict[str, Any], framework: str, id: str | None, original: Any) -> dict[str, Any]:
    """An OpenAI Chat message that carries a framework's own, in a field that no provider is sent."""
    return chat | {KEPT_FIELD: {"framework": framework, "id": id, "message": original}}


def kept_in(chat: dict[str, Any], framework: str) -> dict[str, Any] | None:
    kept = chat.get(KEPT_FIELD)
    return kept if isinstance(kept, dict) and kept.get("framework") == framework else None
