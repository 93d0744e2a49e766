"""Which recovery a provider's error calls for: by its status and code first, and by its text last."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from turnlog.domain.times import retry_after
from turnlog.formats.rejections.other_causes import PAIRING
from turnlog.formats.rejections.refusals import Refusal, read_refusal
from turnlog.runner.providers.base import PolicyRefusal, ProviderError

DEGRADED = "provider_degraded"
# These are searched for in an error's codes, since each provider has several of a kind, and adds more.
_POLICY = re.compile(r"policy|content_filter")
_OUT_OF_MONEY = re.compile(r"insufficient_quota|billing_error|spend_limit|usage_limit|credit_balance")  # often a 429
_BUSY = re.compile(r"rate_limit|overloaded")
_SERVER_FAULT = re.compile(r"server_error|api_error|timeout")
_BAD_REQUEST = re.compile(r"invalid|image|mismatch|authentication|permission|not_found", re.I)
_NO_ACCESS = re.compile(r"authentication|permission|invalid_api_key|model_not_found")
# These are searched for in its text. Some providers report a spent quota or a wrong key as a plain 400.
_NO_ACCOUNT = re.compile(r"credit balance is too low|API usage limits|API key (not valid|expired)|Incorrect API key")
_MODERATED = re.compile(r"moderation|flagged|guardrail|(content|usage) polic", re.I)  # a gateway's 403

_PAIRING = re.compile(PAIRING, re.I)
_LIMIT = re.compile(
    r"(?:maximum \w+ length(?: is| of)?|limit of|token limit:|context (?:size|length)|tokens allowed|>) ?\(?(\d{3,9})\b"
)


def classify(body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> ProviderError:
    """Turn an error's body into the error that the loop acts on. An error inside a stream has no `status`."""
    refusal = read_refusal(body, status)
    label = " ".join([str(refusal.status or "stream error"), *refusal.codes[:1]])
    detail = f"{label}: {refusal.message or 'no detail'}"
    if any(map(_POLICY.search, refusal.codes)):
        return PolicyRefusal(detail)
    scenario = _scenario(refusal)
    limit = _LIMIT.search(refusal.message) if scenario == "context_window" and refusal.status != 413 else None
    window = int(limit[1]) if limit else None
    wait, down = _retry_after(headers or {}), scenario is None and _is_down(refusal)
    return ProviderError(detail, scenario, retry_after=wait, context_window=window, refusal=refusal, down=down)


def _is_down(refusal: Refusal) -> bool:
    """Say whether the fault lies with the account, the key or the model, and not with the request."""
    codes = " ".join(refusal.codes)
    if _OUT_OF_MONEY.search(codes) or _NO_ACCOUNT.search(refusal.message):
        return True
    is_denied = refusal.status in (401, 402, 403, 404) or _NO_ACCESS.search(codes) is not None
    return is_denied and not _MODERATED.search(refusal.message)


def _scenario(refusal: Refusal) -> str | None:
    status, codes = refusal.status, " ".join(refusal.codes)
    if _OUT_OF_MONEY.search(codes):
        return None
    if "request_too_large" in refusal.codes or status == 413:
        return "context_window"
    if _BUSY.search(codes):
        return DEGRADED
    if status in (None, 400, 422, 500):  # DeepInfra reports an overflow as a 500
        if _PAIRING.search(refusal.message):
            return "broken_history"
        if refusal.is_about_length:
            return "context_window"
    if _SERVER_FAULT.search(codes):
        return DEGRADED
    if status is None:
        return None if _BAD_REQUEST.search(codes) else DEGRADED
    return DEGRADED if status in (408, 429) or status >= 500 else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        if math.isfinite(seconds := float(headers["retry-after-ms"]) / 1000):
            return max(0, seconds)
    return retry_after(headers)
