"""The part of the Python face that repairs a conversation from a provider's refusal."""

from __future__ import annotations

from turnlog.domain.commands import FormatName
from turnlog.formats.rejections.refusals import read_refusal
from turnlog.services.operations.base import Address, Backend
from turnlog.services.operations.rejections import RejectionResult, repair_rejection


class Rejections:
    _backend: Backend
    _conversation_id: str
    _turn_id: str | None

    def repair_rejection(
        self,
        error: object,
        format: FormatName,
        *,
        profile: str | None = None,
        last_turns: int | None = None,
        max_tokens: int | None = None,
        expected_version: int | None = None,
        idempotency_key: str | None = None,
    ) -> RejectionResult:
        """Set aside what a provider refused. `error` is its SDK's exception, or the error's body.

        Give the format, the profile and the window of the refused transcript, and send again only if `changed`.
        """
        return repair_rejection(
            self._backend,
            Address(self._conversation_id, idempotency_key=idempotency_key),
            error=read_refusal(error).as_body(),
            format=format,
            profile=profile,
            last_turns=last_turns,
            max_tokens=max_tokens,
            turn_id=self._turn_id,
            expected_version=expected_version,
        )
