"""Which recovery a provider's error calls for: by its status and code first, and by its text last."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from turnlog.runner.providers.base import ProviderError

DEGRADED = "provider_degraded"
_BY_CODE: dict[str, str | None] = {
    "context_length_exceeded": "context_window",
    "exceed_context_size_error": "context_window",
    "request_too_large": "context_window",
    "insufficient_quota": None,  # a 429 that no wait will mend
    "billing_error": None,
    "rate_limit_exceeded": DEGRADED,
    "rate_limit_error": DEGRADED,
    "overloaded_error": DEGRADED,
    "server_error": DEGRADED,
    "api_error": DEGRADED,
    "timeout_error": DEGRADED,
}
_CONTEXT = re.compile(
    r"maximum context length|context (window|length|size|limit)|(prompt|input) is too long|maximum model length", re.I
)
_PAIRING = re.compile(
    r"must be followed by tool messages|must be a response to a prece|not found in 'tool_calls'"
    r"|Duplicate value for 'tool_call_id'|No tool (output|call) found for|Duplicate \w+ for call_id"
    r"|without its required (following|'reasoning') item|ids were found without|unexpected `?tool_use_id"
    r"|must have a single result|ids must be unique|number of function calls and responses"
    r"|bound to a different conversation",
    re.I,
)
_LIMIT = re.compile(r"(?:maximum \w+ length (?:is|of)|limit of|context size \(|>) ?(\d{3,9})\b")


def classify(body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> ProviderError:
    """Read an error's body. An error inside a stream has no `status`."""
    error = body.get("error") or body if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message") or error or "no detail")
    codes = [code for name in ("code", "type") if isinstance(code := fields.get(name), str)]
    if status is None and type(fields.get("code")) is int:  # compatible servers put the status there
        status = fields["code"]

    scenario: str | None
    if known := [code for code in codes if code in _BY_CODE]:
        scenario = _BY_CODE[known[0]]
    elif status is not None and status not in (400, 422):
        scenario = "context_window" if status == 413 else DEGRADED if status in (408, 429) or status >= 500 else None
    elif _PAIRING.search(message):
        scenario = "broken_history"
    elif _CONTEXT.search(message):
        scenario = "context_window"
    else:
        scenario = DEGRADED if status is None and not any(code.startswith("invalid") for code in codes) else None

    limit = _LIMIT.search(message) if scenario == "context_window" and status != 413 else None
    label = " ".join([str(status or "stream error"), *codes[:1]])
    return ProviderError(
        f"{label}: {message}",
        scenario,
        retry_after=_retry_after(headers or {}),
        context_window=int(limit[1]) if limit else None,
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / unit):
                return max(0, seconds)
    with suppress(KeyError, ValueError, TypeError):
        return max(0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None
