"""What the reconciler needs to know of a framework's messages."""

from __future__ import annotations

import glob
import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Generic, TypeVar

from turnlog.domain.commands import FormatName
from turnlog.domain.entries import Role
from turnlog.formats import get_format
from turnlog.formats.parts import Media, Text, Use
from turnlog.formats.steps import Output, Step
from turnlog.services.operations.redaction import REPLACEMENT

M = TypeVar("M")
Gist = tuple[Hashable, ...]


@dataclass(eq=False)
class HistoryPiece:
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
class PieceGroup:
    """An input, a response with the outputs of its calls, or an output that stands apart from its call."""

    heads: list[HistoryPiece]  # several only in a format that spreads one response over several messages
    outputs: list[HistoryPiece] = field(default_factory=list)

    @property
    def role(self) -> Role:
        return self.heads[0].role

    @property
    def id(self) -> str | None:
        return self.heads[0].id

    @property
    def pieces(self) -> list[HistoryPiece]:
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
    def split(self, message: M) -> list[HistoryPiece]: ...

    @abstractmethod
    def join(self, pieces: Sequence[HistoryPiece]) -> list[M]:
        """Undo `split`, for any run of pieces."""

    @abstractmethod
    def write(self, pieces: Sequence[HistoryPiece]) -> list[Any]:
        """Give the messages to store."""

    @abstractmethod
    def read(self, step: Step) -> list[HistoryPiece]:
        """Give a step's messages, and then its outputs in the step's order."""

    @abstractmethod
    def owns(self, step: Step) -> bool:
        """Say whether this codec may have written a step."""

    @abstractmethod
    def error_output(self, response: HistoryPiece, call_id: str, name: str, text: str) -> HistoryPiece:
        """Make an output for a call that has none."""

    def stored_id(self, step: Step) -> str | None:
        """The `id` of a step's first piece."""
        return None

    def plain(self, piece: HistoryPiece) -> Any:
        """A piece as a message in `format`, for comparing. It need not hold all that `write` keeps."""
        return self.write([piece])[0]

    def note(self, piece: HistoryPiece) -> Any:
        """An OpenAI Chat message that keeps an output whose call the log lacks, or None to leave it unstored."""
        return None

    def order(self, step: Step, as_sent: list[Output]) -> list[Output]:
        """Put a step's outputs in the order in which the framework sends them."""
        return as_sent

    def messages_of(self, step: Step) -> list[M]:
        return self.join(self.read(step))

    def pieces(self, messages: Iterable[M]) -> list[HistoryPiece]:
        return [piece for message in messages for piece in self.split(message)]

    def gist(self, pieces: Iterable[HistoryPiece]) -> Gist:
        return tuple(atom for piece in pieces for atom in gist_of(self.format, self.plain(piece)))

    def group(self, pieces: Iterable[HistoryPiece]) -> list[PieceGroup]:
        """Put each output with the newest response that has its call, however far from it the output stands.

        A call's second output is dropped, unless the first was a stand-in.
        """
        spans = get_format(self.format).spans_messages
        groups: list[PieceGroup] = []
        owners: dict[str, PieceGroup] = {}
        background: set[str] = set()
        previous = None
        for piece in pieces:
            if piece.role == "output" and (owner := owners.get(piece.answers)):
                _add_output(owner, piece)
                if piece.interim:
                    del owners[piece.answers]
                    background.add(piece.answers)
            elif piece.role == "output" and piece.answers in background and groups[-1].unanswered:
                groups[-1].outputs.append(piece)  # among the outputs that it came between
            elif spans and piece.role == previous == "model":
                groups[-1].heads.append(piece)
            else:
                groups.append(PieceGroup([piece]))
            owners.update((id, groups[-1]) for id, _ in piece.calls)
            background.update(piece.background)
            previous = piece.role
        return groups


def gist_of(format: str, message: Any) -> Gist:
    """What a message says, without what clients drop or add as they resend it: ids, reasoning, cache marks."""
    atoms: list[Hashable] = []
    for part in get_format(format).parts(message):
        if isinstance(part, Use):
            atoms.append((part.call.name, "".join(part.call.arguments.split())))
        elif isinstance(part, Media) or (isinstance(part, Text) and part.text):
            atoms.append(part)
    return tuple(atoms)


def could_have_been(redacted: Gist, gist: Gist) -> bool:
    """Say whether a gist differs from a redacted one only where that has been overwritten."""
    return len(redacted) == len(gist) and all(map(_fills_the_blanks, map(json.dumps, redacted), map(json.dumps, gist)))


def _fills_the_blanks(redacted: str, text: str) -> bool:
    return fnmatchcase(text, "*".join(map(glob.escape, redacted.split(REPLACEMENT))))


def _add_output(response: PieceGroup, output: HistoryPiece) -> None:
    given = [piece for piece in response.outputs if piece.answers == output.answers]
    if len(given) < sum(id == output.answers for id, _ in response.calls):
        response.outputs.append(output)
    elif given[-1].stand_in:
        response.outputs[response.outputs.index(given[-1])] = output
