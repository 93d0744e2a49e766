"""What an edit does to one step."""

from __future__ import annotations

from collections.abc import Container

from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec, Entry
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import get_format
from turnlog.formats.conversion import joined_text
from turnlog.formats.parts import Text
from turnlog.formats.rendering import load
from turnlog.formats.steps import Output, Slot, Step, Stored


def has_longer_text(message: Stored, limit: int) -> bool:
    return len(message.json) > limit and len(joined_text(get_format(message.format).portable(load(message)))) > limit


def is_longer(output: Output, limit: int) -> bool:
    """Say whether an output's text, as it now renders, is longer than the limit."""
    return (output.max_characters is None or output.max_characters > limit) and has_longer_text(output.message, limit)


def cut_outputs(step: Step, limit: int, versions: Container[int] | None) -> bool:
    """Cut the longer outputs, of all or of those with these versions, and say whether there was one."""
    changed = False
    for index, output in enumerate(step.outputs):
        if (versions is None or output.message.version in versions) and is_longer(output, limit):
            step.outputs[index], changed = output._replace(max_characters=limit), True
    return changed


def replace_output(step: Step, version: int, data: bytes) -> None:
    step.outputs = [
        output._replace(message=_holding(output.message, data)) if output.message.version == version else output
        for output in step.outputs
    ]


def remove_output(step: Step, version: int) -> None:
    """Leave an output out. If it is the answer that must follow its call, the call goes too."""
    (output,) = (output for output in step.outputs if output.message.version == version)
    first = next(other for other in step.outputs if other.call is output.call)
    if output is first and not output.call.detached and any(slot is output.call for slot in step.calls):
        output.call.dropped = True
        step.messages = [message._replace(verbatim=False) for message in step.messages]
    step.outputs = [other for other in step.outputs if other is not output]


def replace_message(step: Step, version: int, data: bytes | None) -> list[Slot]:
    """Put a message, or nothing, in the place of one. Returns the calls that have left the step with the original."""
    own = [slot for slot in step.calls if slot.message_version == version]
    original = next((message for message in step.messages if message.version == version), None)
    entry = None if data is None else _read(original.format if original else own[0].format if own else None, data)
    calls = entry.calls if entry else ()
    staying = _match(own, calls)
    if original is not None:
        # A call that was never issued could get no output.
        if data is None or len(staying) < len(calls) or _is_empty(_holding(original, data)):
            staying = []
            step.messages = [message for message in step.messages if message is not original]
        else:
            step.messages = [_holding(message, data) if message is original else message for message in step.messages]
            if entry is not None and entry.role != "output" and len(step.messages) == 1 and not staying:
                step.role = entry.role
    gone = [slot for slot in own if slot not in staying]
    others = [slot for slot in step.calls if slot.message_version != version]
    step.calls = sorted(others + staying, key=lambda slot: (slot.message_version, slot.position))
    return gone


def _holding(original: Stored, data: bytes) -> Stored:
    return original._replace(json=data, verbatim=False, replaced=True)


def _is_empty(message: Stored) -> bool:
    return all(isinstance(part, Text) and not part.text for part in get_format(message.format).portable(load(message)))


def _read(format: str | None, data: bytes) -> Entry | None:
    try:
        return None if format is None else get_format(format).read(jsonio.loads(data), lenient=True)[0]
    except InvalidMessage:  # an empty message need not be one that an append would take
        return None


def _match(slots: list[Slot], calls: tuple[CallSpec, ...]) -> list[Slot]:
    """Give each slot the position of its call in a replacement, and return those that have one."""
    free, matched = dict(enumerate(calls)), []
    for slot in slots:
        places = [place for place, call in free.items() if call.call_id == slot.call_id]
        if places:
            slot.position = slot.position if slot.position in places else places[0]
            del free[slot.position]
            matched.append(slot)
    return matched
