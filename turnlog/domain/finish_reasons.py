"""What the providers' finish reasons mean."""

from __future__ import annotations

from typing import Literal

ReplyEnding = Literal["stop", "length", "refusal", "pause"]
_ENDINGS: dict[str | None, ReplyEnding] = {
    "length": "length",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "model_context_window_exceeded": "length",
    "max_messages": "length",
    "reasoning_deadline_exceeded": "length",
    "model_length": "length",  # Mistral
    "incomplete": "length",  # Responses, for a reason that is not listed here
    "MAX_TOKENS": "length",  # Gemini
    "refusal": "refusal",
    "content_filter": "refusal",
    **dict.fromkeys(("content_filtered", "guardrail_intervened"), "refusal"),  # Bedrock
    **dict.fromkeys(("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"), "refusal"),  # Gemini
    **dict.fromkeys(("IMAGE_SAFETY", "IMAGE_RECITATION", "IMAGE_PROHIBITED_CONTENT"), "refusal"),
    "pause_turn": "pause",
}
# With these finish reasons the request has failed, although its response came to an end.
INTERRUPTED = ("error", "aborted", "insufficient_system_resource")
MALFORMED = ("schema_enforcement_failed", "MALFORMED_FUNCTION_CALL", "malformed_model_output", "malformed_tool_use")


def ending(finish_reason: str | None) -> ReplyEnding:
    """Read any provider's finish reason. Calls are not its concern, as some servers say `stop` despite calls."""
    return _ENDINGS.get(finish_reason, "stop")
