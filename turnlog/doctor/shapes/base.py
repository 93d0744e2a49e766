"""What the doctor asks of a framework's own shape of history."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Any, ClassVar, TypeVar

from turnlog.doctor.rejection import RejectionRepair
from turnlog.formats.findings import Finding
from turnlog.formats.json_values import Json

T = TypeVar("T")


class Shape(ABC):
    """A shape shows its history to the doctor in a provider's format, and writes the mends back in its own terms."""

    name: ClassVar[str]
    format: ClassVar[str]  # the provider's format that it is shown in, and stored in when it is imported

    @abstractmethod
    def repair(
        self, messages: list[Json], findings: list[Finding], allow_final_call: bool, rejection: RejectionRepair | None
    ) -> list[Json]:
        """Return the mended history, which shares unchanged messages, and add what was wrong to `findings`."""

    @abstractmethod
    def convert(self, messages: list[Json]) -> list[Json]:
        """Return a history as the messages in `format` that an import stores."""

    def from_object(self, message: Any) -> Any:
        """Turn one of the framework's own objects into the fields that it would save."""
        return message

    def to_object(self, message: Json, origins: dict[int, Any]) -> Any:
        """Undo `from_object` for a mended message. `origins` has the caller's objects by the `id` of their fields."""
        return message

    def origins(self, fields: Json, message: Any) -> Iterable[tuple[Json, Any]]:
        """Pair what `from_object` made with the object, and its parts, that it came from."""
        return [(fields, message)]


def with_bystanders(mended: Iterable[T], original: Iterable[T], bystanders: Collection[T]) -> list[T]:
    """Put back what the doctor was not shown, each after the nearest item before it that is still there."""
    mended = list(mended)
    remaining = set(mended)
    following: dict[T | None, list[T]] = {}
    anchor: T | None = None
    for item in original:
        if item in bystanders:
            following.setdefault(anchor, []).append(item)
        elif item in remaining:
            anchor = item
    result = following.pop(None, [])
    for item in mended:
        result += [item, *following.pop(item, ())]
    return result
