"""A session's items as the log's. They are OpenAI Responses items, unless a wrapper such as encryption has them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec, Entry
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, InvalidMessage, InvalidRequest
from turnlog.history_sync import HistoryItem, HistorySync, ProviderCodec, removals
from turnlog.history_sync.alignment import align
from turnlog.history_sync.provider_codec import Share

AgentRun = HistorySync[Any]
_CLAIMED_KINDS = ("function", "custom")
_OPAQUE = "[An item that only the application can read is left out here.]"


class _NotJson(InvalidMessage, TypeError):
    """The SDK's own sessions raise a `TypeError`."""


class ItemCodec(ProviderCodec):
    """Keeps what it cannot read behind a note, as it does an output without its call, and gives it back unchanged."""

    def __init__(self) -> None:
        super().__init__("openai-responses")

    def split(self, message: Any) -> list[HistoryItem]:
        try:
            return super().split(message)
        except InvalidRequest as error:
            raise _NotJson(error.detail) from None

    def note(self, item: HistoryItem) -> Any:
        return super().note(item) if item.answers else self.keep(item.value.whole, _OPAQUE)

    def _split(self, message: Any) -> list[HistoryItem]:
        try:
            return super()._split(message)
        except InvalidMessage:
            stand_in = {"role": "user", "content": jsonio.dumps(message).decode()}
            return [HistoryItem("output", Share(Entry("output", stand_in), message, 1))]


def write_ahead(run: AgentRun, response: Sequence[Any], direct: Collection[str], handoffs: bool) -> None:
    """Store a response that holds calls. All but those of the `direct` tools may have to wait for a person.

    For an answer it only checks the turn, since the SDK hands that to guardrails and hooks before the session has it.
    """
    calls = _calls(run.codec.items(response))
    waiting = [call.call_id for call in calls if call.name not in direct and not call.background]
    run.write_ahead(response, waiting, watched=not handoffs and all(call.kind in _CLAIMED_KINDS for call in calls))


def claim(run: AgentRun, item: Any, *, approved: bool) -> str:
    """Claim the call that an item makes, and give its key. Raises if its tool must not run."""
    with run.lock:
        call = run.recorder.just_issued(item["call_id"], run.codec.split(item)[0])
        key = call.key if call else _look_up(run, item)
        if approved:  # also by a standing decision, for which no run pauses
            run.recorder.unasked.discard(key)
        return _claim(run, key)


def claim_again(run: AgentRun, item: Any) -> str | None:
    """Claim a call whose tool has begun before, and paused. One that has not begun is left to its hook."""
    with run.lock:
        run.tail.refresh()
        if (key := _find(run, item)) is None or not run.tail.call(key).claimed:
            return None
        run.pause(_claim(run, key))
        return key


def refuse_an_erased_run(run: AgentRun, response: Sequence[Any]) -> None:
    """A saved run holds the whole history. Under an id that was erased, the log must have its last response."""
    with run.lock:
        run.tail.refresh()
        if run.tail.page.was_erased and not any(_find(run, item) for item in response if _calls(run.codec.split(item))):
            raise removals.erased(run.tail.client.conversation_id)


def without_removed_text(run: AgentRun, items: list[Any]) -> list[Any]:
    """Give a request's items with the log's form of each that was overwritten or withheld.

    An item that the log lacks, as from a handoff's filter, may quote any other. The model then gets the session.
    """
    with run.lock:
        found = align(run.codec, run.tail, items, whole=True)
        stored = {group: len(run.codec.read(step)) for group, step in found.steps.items()}
        if found.new or any(len(group.items) != stored.get(group) for group in found.known):
            return run.messages()
        held = {step.version for step in found.steps.values()}
        steps = [run.recorder.in_order(step) for step in run.tail.shown() if step.version in held]
        return [message for step in steps for message in run.codec.messages_of(step)]


def drop_first_try(run: AgentRun, items: list[Any]) -> None:
    """The SDK reads the session before it shows its input. So it has the input twice if that is a retry."""
    if not (count := len(run.repeated)):
        return
    said, again = ([run.codec.fingerprint(run.codec.split(item)) for item in each] for each in (items, run.repeated))
    for start in reversed(range(len(items) - 2 * count + 1)):
        if said[start : start + 2 * count] == again * 2:
            del items[start : start + count]
            return


def claim_kind(run: AgentRun, kind: str, *, approved: bool) -> None:
    """Claim every open call of a kind, as the SDK does not say which of them is starting."""
    with run.lock:
        run.tail.refresh()
        step = next((step for step in run.tail.backwards() if any(kind == slot.kind for slot in step.calls)), None)
        calls = [call for call in run.tail.calls(step) if kind == call.kind] if step else []
        for call in [call for call in calls if not call.is_closed] or calls[:1]:
            if approved:
                run.recorder.unasked.discard(call.key)
            run.pause(_claim(run, call.key))


def record_first(run: AgentRun, outputs: Mapping[str, str]) -> None:
    """Answer the first open call to any of some tools, with that tool's output."""
    with run.lock:
        run.tail.refresh()
        if call := next((call for call in run.tail.open_calls if call.name in outputs), None):
            output = {"call_id": call.call_id, "output": outputs[call.name], "type": "function_call_output"}
            run.record(call.key, output)


def _look_up(run: AgentRun, item: Any) -> str:
    run.require_no_removal()
    if (key := _find(run, item)) is None:  # the run was paused before it had turnlog
        run.add([item])
        key = _find(run, item)
    assert key is not None
    return key


def _find(run: AgentRun, item: Any) -> str | None:
    """An approval that is sent again may name an id that a later call has too. So the arguments must match."""
    (wanted,) = _calls(run.codec.split(item))
    for step in run.tail.backwards():
        calls = [call for call in run.tail.calls(step) if call.call_id == wanted.call_id]
        same = 2 if run.tail.page.overwritten.keys() & step.versions else 3  # redacted arguments cannot match
        if calls and wanted[:same] in [call[:same] for call in _calls(run.codec.read(step))]:
            return calls[0].key
    return None


def _claim(run: AgentRun, key: str) -> str:
    if not run.claim_key(key):
        call = run.tail.call(key)
        error = AlreadyAborted if call.state == "aborted" else AlreadyAnswered
        raise error(f"Call {key} was {call.state}, which is final. This run stops without running {call.name}.")
    return key


def _calls(items: Sequence[HistoryItem]) -> list[CallSpec]:
    return [call for item in items for call in item.value.entry.calls if not call.hosted]
