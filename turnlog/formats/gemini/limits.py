"""Gemini's limits. Those on files differ between the Gemini API and Vertex AI, and from model to model."""

from __future__ import annotations

from turnlog.formats.limits import MB, FormatLimits, ProviderLimits
from turnlog.formats.media_types import squares

_STRAY = ("type", "cache_control", "index", "id")

LIMITS = FormatLimits(
    enforced=ProviderLimits(
        refused_fields={
            "message": ("name", "id", "timestamp", "tool_call_id"),
            **dict.fromkeys(("text", "call", "output", "image", "document"), _STRAY),
        },
    ),
    advised=ProviderLimits(
        image_types=("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif"),
        image_size=7 * MB * 4 // 3,
        images=3000,
    ),
)


def image_tiles(width: int, height: int) -> int:
    return 258 * squares(width, height, 768, 3072 / max(width, height))
