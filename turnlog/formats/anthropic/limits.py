"""Anthropic's limits."""

from __future__ import annotations

from turnlog.formats.limits import MB, FormatLimits, ProviderLimits
from turnlog.formats.media_types import squares
from turnlog.formats.parts import IMAGE_TYPES, PDF

# Anthropic refuses every field that it does not know, but it also adds fields. So only those are listed that
# other formats, SDKs and stream helpers are known to leave behind.
_STRAY = (
    "index",
    "extras",
    "parsed",
    "parsed_output",
    "thought_signature",
    "thoughtSignature",
    "provider_specific_fields",
)

LIMITS = FormatLimits(
    enforced=ProviderLimits(
        name_length=200,
        cache_marks=4,
        refused_fields={
            "message": ("name", "timestamp", "metadata", "tool_call_id", "reasoning_content", "refusal", "annotations"),
            "text": (*_STRAY, "id", "name", "input", "annotations", "logprobs", "thinking", "signature"),
            "tool_use": (*_STRAY, "text", "content", "thinking", "signature", "partial_json", "arguments", "call_id"),
            "tool_result": (*_STRAY, "id", "name", "tool_name", "tool_call_id", "call_id"),
            "reasoning": (*_STRAY, "id", "text", "cache_control"),
            "image": (*_STRAY, "id", "text", "detail", "filename"),
            "document": (*_STRAY, "id", "text", "filename"),
        },
        file_roles=("system", "user", "output"),
        files_in_errors=False,
        image_types=IMAGE_TYPES,
        true_labels=True,
        image_size=10 * MB,
        image_side=8000,
        images=600,
        many_images=(20, 2000),
        document_types=(PDF,),
        document_size=32 * MB,
    ),
    advised=ProviderLimits(
        image_size=5 * MB,  # on Amazon Bedrock and Google Cloud
        images=100,  # for models with a context of 200,000 tokens
    ),
)


def image_patches(width: int, height: int) -> int:
    return min(4784, squares(width, height, 28, 2576 / max(width, height)))
