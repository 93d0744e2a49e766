"""The limits of OpenAI Responses."""

from __future__ import annotations

from turnlog.formats.limits import FormatLimits, ProviderLimits
from turnlog.formats.openai_limits import OPENAI

LONGEST_ID = 64
ID_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc", "function_call_output": "fc"}

# What the SDK's parsers and the Agents SDK add to an item. No server needs it.
_SDK_FIELDS = {"message": ("provider_data",), "function_call": ("parsed_arguments",), "output_text": ("parsed",)}
_CHAT_AND_ANTHROPIC_FIELDS = {
    "message": (*_SDK_FIELDS["message"], "reasoning_content", "tool_call_id", "refusal", "cache_control"),
    "input_text": ("cache_control",),
    "input_image": ("cache_control",),
}

# Nothing that is enforced with no profile may touch a message that `read` calls verbatim.
LIMITS = {
    None: FormatLimits(ProviderLimits(refused_fields=_SDK_FIELDS), advised=OPENAI),
    "openai": FormatLimits(OPENAI._replace(refused_fields=_SDK_FIELDS | _CHAT_AND_ANTHROPIC_FIELDS)),
}
