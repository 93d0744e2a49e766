"""OpenAI's own limits, which the profile `openai` enforces. The servers that copy its formats differ."""

from __future__ import annotations

from turnlog.formats.limits import MB, ProviderLimits
from turnlog.formats.media_types import squares
from turnlog.formats.parts import IMAGE_TYPES

OPENAI = ProviderLimits(
    name_length=128,
    arguments_length=MB,
    text_length=10 * MB,
    file_roles=("user", "output"),
    image_types=IMAGE_TYPES,
    image_size=20 * MB,
    document_size=70 * MB,
)


def image_tiles(width: int, height: int) -> int:
    return 85 + 170 * squares(width, height, 512, 2048 / max(width, height), 768 / min(width, height))
