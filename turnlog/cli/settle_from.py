"""`turnlog settle --from`: one answer for each call whose key is in a file."""

from __future__ import annotations

from typing import BinaryIO

from turnlog.cli.terminal import count, print_table
from turnlog.services.operations.base import Address, Backend
from turnlog.services.operations.settlements import compare_export, settle_calls
from turnlog.services.settling.export_text import MOST_BYTES
from turnlog.services.settling.matching import EVIDENCE, Match

_WAYS_ON = """
Once you have looked at a call that was left, give it its answer with
  turnlog settle CONVERSATION CALL --ran    (or --not-run; add --correct if it is on record)
Or give --from a file that holds nothing but the keys of those that get one answer."""


def settle_from(backend: Backend, file: BinaryIO, *, ran: bool, note: str | None, dry_run: bool) -> int:
    """Returns the exit status, which is 1 if a call in the file is left for a person to look at."""
    found = compare_export(backend, Address(), export=file.read(MOST_BYTES + 1))
    matches = [match for match in found.calls if match.evidence != "missing"]
    chosen = [match.idempotency_key for match in matches if match.call.is_unsettled and match.supports(ran=ran)]
    left = {match.idempotency_key: why for match in matches if (why := _objection(match, ran=ran))}
    if not dry_run:
        # An earlier run may have stopped between a call and its forks, which a repeat completes.
        repeats = [match.idempotency_key for match in matches if match.call.can_be_corrected]
        answers = [{"idempotency_key": key, "ran": ran, "note": note or found.note} for key in chosen + repeats]
        results = settle_calls(backend, Address(), answers=answers).each
        left |= {key: why for key, status, why in results[: len(chosen)] if status != "saved"}
        left |= {key: why for key, status, why in results[len(chosen) :] if status == "unsure"}
    settled = set(chosen) - left.keys()

    done = f"{'would be settled' if dry_run else 'settled'} as {'ran' if ran else 'not_run'}"
    rows = [_row(match, done) for match in matches if match.idempotency_key in settled]
    rows += [_row(match, f"LEFT: {why}") for match in matches if (why := left.get(match.idempotency_key))]
    if rows:
        print_table(["LINE", "CONVERSATION", "CALL", "TOOL", "IDEMPOTENCY KEY", "RESULT"], rows)
    totals = {
        "Left for a person to look at": len(left),
        "Already on record": len(matches) - len(rows),
        "Unsettled, and not in the file": len(found.calls) - len(matches),
        "Keys of no call of this tenant": found.foreign_keys,
    }
    print(f"{count(len(settled), 'call')} {done}.{' Nothing was written.' if dry_run else ''}")
    print("".join(f"{label}: {number:,}\n" for label, number in totals.items() if number), end="")
    if left:
        print(_WAYS_ON)
    return 1 if left else 0


def _objection(match: Match, *, ran: bool) -> str | None:
    call = match.call
    if call.is_unsettled:
        if match.supports(ran=ran):
            return None
        return "Its tool reported an effect." if call.took_effect and not ran else f"{EVIDENCE[match.evidence]}."
    if call.digest is not None:
        return None  # the model has the tool's own output, which may well say that a charge was declined
    if call.closed_at is None:
        return "The call is still open. Repair it first."
    if call.known == "elsewhere":
        return "It is a fork's copy or a provider's own tool, which cannot be settled."
    if call.has_run == ran or match.evidence == ("succeeded" if call.has_run else "failed"):
        return None
    if call.can_be_corrected:
        return f"It is on record as {call.settled}."
    return f"It was aborted as {call.outcome}. Only its tool's output, sent with record_output, overrules that."


def _row(match: Match, result: str) -> list[str]:
    numbers = ",".join(str(line.number) for line in match.lines)
    return [numbers, match.conversation_id, match.call.key, match.call.name, match.idempotency_key, result]
