"""What an export shows of each call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, NamedTuple

from turnlog.domain.errors import InvalidRequest
from turnlog.domain.tool_calls import CallRecord, idempotency_key
from turnlog.services.operations.cursors import AFTER_ANY_ID
from turnlog.services.settling import export_text as text
from turnlog.services.settling.wording import Tone, tone_of, words_in
from turnlog.storage.database import Database, stream_id
from turnlog.storage.queries.console import CallSlice, ConsoleQueries
from turnlog.storage.queries.lists import CallRow
from turnlog.storage.queries.settling import KeyedCalls

_MOST_UNSETTLED = 50_000  # the oldest, which are looked for in pieces too. A whole key is found among any number
_LINES_KEPT = 5  # for one call

Evidence = Literal["succeeded", "plain", "failed", "unclear", "silent", "several", "shared", "inexact", "missing"]
EVIDENCE: dict[Evidence, str] = {
    "succeeded": "The line speaks of success",
    "plain": "The key is on one line",
    "failed": "The line speaks of a failure",
    "unclear": "The line speaks of a refund, of something pending, or of both success and failure",
    "silent": "The line does not say how it went, while other lines do",
    "several": "The key is on several lines, which may be a charge and its refund or a retry",
    "shared": "The line holds the keys of several calls",
    "inexact": "The key was cut short, changed, or made part of a longer one",
    "missing": "The key is not in the export",
}


class Line(NamedTuple):
    number: int
    excerpt: str


class Match(NamedTuple):
    conversation_id: str
    call: CallRecord
    idempotency_key: str
    evidence: Evidence
    lines: list[Line]  # the first few
    line_count: int
    words: list[str]  # of success or failure, which may lie outside an excerpt

    def supports(self, *, ran: bool) -> bool:
        """Say whether the answer can be taken for this call without a person looking at its lines."""
        if self.call.took_effect and not ran:
            return False
        return self.evidence in ("plain", "succeeded" if ran else "failed")


@dataclass(frozen=True)
class Comparison:
    calls: list[Match]  # those in the export, in any state and in its order, and then the other unsettled ones
    foreign_keys: int  # values with the shape of a key that no call of this tenant has
    note: str  # names the export for the record, and tells nothing of what is in it


@dataclass
class _Seen:
    """What the lines with one key have in them."""

    lines: list[Line] = field(default_factory=list)
    count: int = 0
    is_exact: bool = True
    is_shared: bool = False
    is_bare: bool = True  # they hold nothing but keys, so a repeat means nothing
    has_wordless_line: bool = False
    words: dict[str, Tone] = field(default_factory=dict)


def compare(database: Database, tenant: str, export: bytes) -> Comparison:
    """Refuses an export that cannot be read, is cut short, or has none of the tenant's keys."""
    content = text.export_text(export)
    lines, shaped = text.split_lines(content), text.keys_in(content)
    known = KeyedCalls(database).find(tenant, shaped)
    oldest = ConsoleQueries(database).unsettled_calls(tenant, ("", AFTER_ANY_ID), CallSlice("", _MOST_UNSETTLED, 0))()
    unsettled = {idempotency_key(stream_id(tenant, row.conversation_id), row.call): row for row in oldest}
    rows = unsettled | known

    seen, keyed = _read(lines, text.KeyFinder(known, unsettled))
    if not seen:
        raise InvalidRequest(_why_nothing(tenant, len(shaped)))
    earlier = [line for number, line in keyed.items() if number < len(lines)] or lines[-2:-1]
    if text.ends_in_mid_line(lines[-1], earlier, unsettled):
        raise InvalidRequest(
            f"The export seems to be cut short in line {len(lines):,}, so lines that matter may be missing. "
            "Export it again. If that line is whole, add a line break after it."
        )

    evidence = {key: _evidence(found, rows[key].call.name) for key, found in seen.items()}
    if _plain_lines_are_suspect(evidence, lines, keyed):
        evidence = {
            key: "silent" if kind == "plain" and not seen[key].is_bare else kind for key, kind in evidence.items()
        }
    matches = [
        Match(*rows[key], key, evidence[key], found.lines, found.count, [*found.words]) for key, found in seen.items()
    ]
    matches += [_absent(key, row) for key, row in unsettled.items() if key not in seen]
    return Comparison(
        matches, len(shaped) - len(known), f"From the export with SHA-256 {sha256(export).hexdigest()[:16]}."
    )


def _read(lines: list[str], finder: text.KeyFinder) -> tuple[dict[str, _Seen], dict[int, str]]:
    """Returns what was seen of each key, and the lines that hold any, by number."""
    seen: dict[str, _Seen] = {}
    keyed: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        excerpts, inexact = dict[str, str](), set[str]()
        for key, is_exact, excerpt in finder.sightings(line):
            excerpts.setdefault(key, excerpt)
            if not is_exact:
                inexact.add(key)
        if not excerpts:
            continue
        keyed[number], is_bare, words = line, text.is_only_keys(line), words_in(line)
        for key, excerpt in excerpts.items():
            found = seen.setdefault(key, _Seen())
            found.count += 1
            found.is_exact &= key not in inexact
            found.is_shared |= len(excerpts) > 1
            found.is_bare &= is_bare
            found.has_wordless_line |= not words
            found.words |= words
            if found.count <= _LINES_KEPT:
                found.lines.append(Line(number, excerpt))
    return seen, keyed


def _evidence(found: _Seen, tool: str) -> Evidence:
    if not found.is_exact:
        return "inexact"
    if found.is_bare:
        return "plain"
    only_failed = {*found.words.values()} == {
        "failed"
    } and not found.has_wordless_line  # as each try of a bad card does
    if found.count > 1 and not (only_failed and tone_of(found.words, tool)):
        return "several"
    return "shared" if found.is_shared else tone_of(found.words, tool) or "plain"


def _plain_lines_are_suspect(evidence: Mapping[str, Evidence], lines: list[str], keyed: Mapping[int, str]) -> bool:
    """Say whether a line's lack of such words could hide a failure.

    It could if it is usual for a line to speak of success. It could also if bad news stands on a line with no key, as
    in indented JSON, or after a cell with a line break in it. Lines before the first key are taken for headings.
    """
    counts, first = Counter(evidence.values()), min(keyed)
    if not counts["plain"] or counts["succeeded"] >= counts["plain"]:
        return bool(counts["plain"])
    keyless = (line for number, line in enumerate(lines[first:], first + 1) if number not in keyed)
    return any({*words_in(line).values()} - {"succeeded"} for line in keyless if not text.keys_in(line))


def _absent(key: str, row: CallRow) -> Match:
    return Match(*row, key, "inexact" if text.looks_like_a_number(key) else "missing", [], 0, [])


def _why_nothing(tenant: str, shaped: int) -> str:
    if shaped:
        return f"No key in the export belongs to a call of the tenant {tenant}. It has {shaped:,} that look like one."
    return (
        "The export holds no idempotency key. A key is 32 digits and letters from a to f. "
        "Export the column that has them, and keep it as text in a spreadsheet."
    )
