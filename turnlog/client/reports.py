"""The part of the Python face through which a loop, ours or a backend's own, reports what it did."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from typing import Any, Literal

from turnlog.domain import results as r
from turnlog.domain.commands import FormatName
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.events import Disposition, FailureKind, Result
from turnlog.services.operations import reports
from turnlog.services.operations.base import Address, Backend

_UNKNOWN = r.Usage()
_TOKENS = [field.name for field in fields(r.Usage)]


class Reporter:
    _backend: Backend
    _conversation_id: str
    _turn_id: str | None

    def report_request(
        self,
        provider: str,
        model: str,
        *,
        outcome: Result = "ok",
        usage: r.Usage = _UNKNOWN,
        seconds: float | None = None,
        attempt: int = 1,
        finish_reason: str | None = None,
        error: str | None = None,
        partial_text: str | None = None,
        provider_response_id: str | None = None,
        raw_usage: Any = None,
        messages: Iterable[Any] = (),
        format: FormatName | None = None,
        waiting: Sequence[str] = (),
        detached: Sequence[str] = (),
        partial: bool = False,
        cut_off: Sequence[str] = (),
        start: Sequence[str] = (),
        ends_turn: bool = False,
        idempotency_key: str | None = None,
    ) -> r.RequestResult:
        """Put a request to a provider on record. With `messages`, its response is appended in the same commit."""
        if not isinstance(usage, r.Usage):
            raise InvalidRequest("usage must be a `Usage`. Pass the provider's own object as raw_usage.")
        self._flush()
        with self._ending() if ends_turn else nullcontext():
            result = reports.report_request(
                self._backend,
                self._at(None, idempotency_key),
                provider=provider,
                model=model,
                outcome=outcome,
                seconds=seconds,
                attempt=attempt,
                turn_id=self._turn_id,
                finish_reason=finish_reason,
                error=error,
                partial_text=partial_text,
                provider_response_id=provider_response_id,
                raw_usage=raw_usage,
                messages=messages,
                format=format,
                based_on=self._answering(idempotency_key),
                waiting=waiting,
                detached=detached,
                partial=partial,
                cut_off=cut_off,
                start=start,
                ends_turn=ends_turn,
                **{name: getattr(usage, name) for name in _TOKENS},
            )
        self._has_claimed(result.started)
        return result

    def report_attempt(
        self,
        call: str,
        *,
        outcome: Result = "ok",
        seconds: float | None = None,
        attempt: int = 1,
        failure: FailureKind | None = None,
        disposition: Disposition | None = None,
        error: str | None = None,
        retry_in_seconds: float | None = None,
        output: Any = None,
        effect: str | None = None,
        effect_data: Any = None,
        idempotency_key: str | None = None,
    ) -> r.ReportResult:
        """Put one attempt of a tool on record, with the call's `output` or the time of its next attempt."""
        return reports.report_attempt(
            self._backend,
            self._at(call, idempotency_key),
            outcome=outcome,
            seconds=seconds,
            attempt=attempt,
            turn_id=self._turn_id,
            failure=failure,
            disposition=disposition,
            error=error,
            retry_in_seconds=retry_in_seconds,
            output=output,
            effect=effect,
            effect_data=effect_data,
        )

    def report_recovery(
        self,
        scenario: str,
        action: Literal["recover", "escalate"],
        *,
        attempts: int,
        reason: str,
        steps: Sequence[str] = (),
    ) -> r.ReportResult:
        """Put a decision to recover or to escalate on record."""
        return reports.report_recovery(
            self._backend,
            self._at(),
            scenario=scenario,
            action=action,
            attempts=attempts,
            reason=reason,
            steps=steps,
            turn_id=self._turn_id,
        )

    def _at(self, target: str | None = None, idempotency_key: str | None = None) -> Address:
        return Address(self._conversation_id, target, idempotency_key)

    def _answering(self, idempotency_key: str | None) -> int | None:
        """The transcript version that an appended response answers, where that is known."""
        return None

    def _has_claimed(self, calls: Iterable[r.StartedCall]) -> None:
        pass

    def _flush(self) -> None:
        """Store the chunks that were published, before a message that they lead up to."""

    def _ending(self) -> AbstractContextManager[None]:
        """A block whose write ends the turn."""
        return nullcontext()
