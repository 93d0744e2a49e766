"""Finding the call of each stray output: one that does not stand right after an unanswered call of its id."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable

from turnlog.doctor.exchanges import Arrival, Exchange, FoundCall, Mark
from turnlog.domain import jsonio, texts
from turnlog.domain.errors import quoted
from turnlog.formats.base import Format
from turnlog.formats.conversion import joined_text
from turnlog.formats.findings import Code, Finding
from turnlog.formats.rendering import describe

# How the usual patches word the result that they make up. It only ever ranks two outputs of one call.
_PLACEHOLDER = re.compile(
    r"\W*(error\W+)?(no (tool )?(result|output|response)\b|missing (tool )?(result|output)|(request )?interrupted\b"
    r"|(aborted|cancell?ed)\W*$|(this |the )?tool([ _](call|use|execution|result))?\b[^.]{0,120}"
    r"\b(aborted|cancell?ed|interrupted|missing|denied|expired|not executed|did not complete))",
    re.IGNORECASE,
)
_LONGEST_PLACEHOLDER = 300
_COUNTED_ID = re.compile(r"(.*[_:-])?\d{1,3}|")  # as servers give them that start again in each turn
_CUT_LENGTHS = (40, 64)  # the limits that ids get cut to


class Pairing:
    def __init__(self, format: Format, findings: list[Finding]) -> None:
        self._format = format
        self._findings = findings
        self._latest: dict[Mark, deque[FoundCall]] = {}  # by mark, the calls of the newest response that has it
        self._finished: set[FoundCall] = set()  # background calls that have had their last output
        self._seen: dict[FoundCall, set[bytes]] = {}
        self._orphans: list[tuple[Arrival, int, int]] = []  # with the numbers of the response before, and the turn
        self._turn_of: dict[int, int] = {}  # for the responses that have unanswered calls

    def settle(self, exchanges: Iterable[Exchange], marks: set[Mark]) -> dict[int, Exchange]:
        """Decide on the strays, which bear these marks. Returns by number each exchange that this may touch."""
        kept: dict[int, Exchange] = {}
        responses: dict[int, list[FoundCall]] = {}
        speeches: set[int] = set()
        response, turn, has_hosted = 0, 0, False
        for number, exchange in enumerate(exchanges):
            named: dict[Mark, deque[FoundCall]] = {}
            for call in exchange.calls:
                if call.mark in marks and not call.spec.hosted:
                    named.setdefault(call.mark, deque()).append(call)
                has_hosted = has_hosted or call.spec.hosted
            self._latest |= named
            response += bool(exchange.calls)
            turn += exchange.role == "user"
            if unanswered := [call for call in exchange.calls if call.is_unanswered]:
                responses[response], self._turn_of[response] = unanswered, turn
            strays = [arrival for arrival in exchange.arrivals if arrival.call is None]
            if named or strays or exchange.settles or any(call.output is None for call in exchange.calls):
                kept[number] = exchange
            if has_hosted and exchange.role in ("user", "system"):
                speeches.add(number)
                has_hosted = False
            for stray in strays:
                self._place(stray, response, turn)
        self._adopt(responses)
        _give_up_hosted_calls(kept, speeches)
        return kept

    def _place(self, stray: Arrival, response: int, turn: int) -> None:
        calls = self._latest.get(stray.mark)
        if not calls:
            self._orphans.append((stray, response, turn))
            return
        while len(calls) > 1 and not calls[0].is_unanswered and not self._is_running(calls[0]):
            calls.popleft()
        call = calls[0]
        if call.is_unanswered:
            self._move(stray, call, "misplaced_output", "does not follow its call directly", "Moved it there.")
        elif self._is_running(call):
            stray.call = call
            if not stray.entry.interim:
                self._finished.add(call)
                self._seen[call] = {_digest(stray)}
        else:
            self._contest(call, stray)

    def _is_running(self, call: FoundCall) -> bool:
        began = call.spec.background or (call.output is not None and call.output.entry.interim)
        return began and call not in self._finished

    def _contest(self, call: FoundCall, loser: Arrival) -> None:
        """Keep the best of a call's outputs in its place, and any other as text unless it adds nothing."""
        held = call.output
        seen = self._seen.setdefault(call, {_digest(held)} if held else set())
        detail = f"The call {describe(call.spec)} has more than one output."
        if (digest := _digest(loser)) in seen:
            self._found("duplicate_output", loser, detail, "Removed this copy.")
            return
        seen.add(digest)
        if held is not None and call not in self._finished and self._worth(loser) > self._worth(held):
            call.output, held, loser = loser, loser, held
            loser.call = None
        if held is not None and self._worth(loser) == 0 < self._worth(held):
            action = f"Kept the real output, and removed the placeholder {quoted(self._text(loser))}."
        else:
            loser.label = texts.further_label(call.spec.name, call.spec.call_id, is_error=loser.entry.is_error)
            action = "Kept this one as labelled text."
        self._found("duplicate_output", loser, detail, action)

    def _worth(self, output: Arrival) -> int:
        text = self._text(output)
        if output.entry.interim or (len(text) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.match(text)):
            return 0
        return 1 if output.entry.is_error or not output.entry.content else 2

    def _adopt(self, responses: dict[int, list[FoundCall]]) -> None:
        """Give orphans to calls that have no output: those they came too early for, or that they nearly name."""
        later: dict[Mark, deque[tuple[int, FoundCall]]] = {}
        alike: dict[tuple[int, str], deque[FoundCall]] = {}
        for response, calls in responses.items() if self._orphans else ():
            for call in (call for call in calls if call.is_unanswered):
                later.setdefault(call.mark, deque()).append((response, call))
                for likeness in _call_likenesses(call):
                    alike.setdefault((response, likeness), deque()).append(call)
        for orphan, response, turn in self._orphans:
            entry, ahead = orphan.entry, later.get(orphan.mark)
            while ahead and not ahead[0][1].is_unanswered:
                ahead.popleft()
            if ahead and (self._turn_of[ahead[0][0]] == turn or not _COUNTED_ID.fullmatch(entry.call_id)):
                self._move(orphan, ahead[0][1], "misplaced_output", "comes before its call", "Moved it after it.")
            elif twin := _first_alike(alike, response, orphan):
                code: Code = "mismatched_id" if entry.call_id else "empty_id"
                self._move(orphan, twin, code, f"bears the id {quoted(entry.call_id)}", "Gave it its call's id.")
            else:
                orphan.label = texts.orphan_label(entry.name or "", entry.call_id, is_error=entry.is_error)
                detail = f"No call has the id or name {quoted(entry.call_id or entry.name or '')} of this output."
                self._found("orphan_output", orphan, detail, "Kept it as labelled text.")

    def _move(self, stray: Arrival, call: FoundCall, code: Code, fault: str, action: str) -> None:
        call.output = stray
        self._found(code, stray, f"The output for {describe(call.spec)} {fault}.", action)

    def _text(self, output: Arrival) -> str:
        return joined_text(self._format.portable(output.entry.message))

    def _found(self, code: Code, output: Arrival, detail: str, action: str) -> None:
        self._findings.append(Finding(code, "error", output.stored.version, output.stored.block, detail, action))


def _digest(output: Arrival) -> bytes:
    return jsonio.dumps([output.entry.content, output.entry.is_error])


def _stem(call_id: str) -> str:
    return "id " + re.sub(r"[\W_]", "", call_id).lower()


def _call_likenesses(call: FoundCall) -> set[str]:
    call_id, name = call.spec.call_id, call.spec.name
    if not call_id:
        return {"anyone", "anyone without an id", f"name {name}", f"name without an id {name}"}
    ids = [call_id, *(call_id[:length] for length in _CUT_LENGTHS)]
    return {"anyone", f"name {name}", *map(_stem, [*ids, call.item_id] if isinstance(call.item_id, str) else ids)}


def _first_alike(alike: dict[tuple[int, str], deque[FoundCall]], response: int, orphan: Arrival) -> FoundCall | None:
    """Find the call whose id was cleaned, cut or lost on one side. Two ids that plainly differ never match."""
    call_id, name = orphan.entry.call_id, orphan.entry.name
    if call_id:
        likenesses = [_stem(call_id), *(_stem(call_id[:length]) for length in _CUT_LENGTHS)]
        likenesses.append(f"name without an id {name}" if name else "anyone without an id")
    else:
        likenesses = [f"name {name}" if name else "anyone"]
    for likeness in likenesses:
        calls = alike.get((response, likeness), deque())
        while calls and not calls[0].is_unanswered:
            calls.popleft()
        # With nothing but its place to go by, an output is given only to the one call that is left.
        if calls and (len(calls) == 1 or not likeness.startswith("anyone")):
            return calls[0]
    return None


def _give_up_hosted_calls(kept: dict[int, Exchange], speeches: set[int]) -> None:
    """Drop each of the provider's own calls that other input follows before its result does."""
    unsettled: dict[str, list[FoundCall]] = {}
    for number in sorted(speeches | kept.keys()):
        exchange = kept.get(number) or Exchange("user")
        for call in exchange.calls:
            if call.spec.hosted:
                unsettled.setdefault(call.spec.call_id, []).append(call)
        for call_id, index in exchange.settles:
            unsettled[call_id] = [call for call in unsettled.get(call_id, ()) if call.index >= index]
        late = any(a.label is not None or (a.call and a.call.output is not a) for a in exchange.arrivals)
        if late or exchange.role in ("user", "system"):
            for call in (call for calls in unsettled.values() for call in calls):
                call.dropped = True
            unsettled.clear()
