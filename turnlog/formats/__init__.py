"""The providers' formats: how each is read, checked and rendered."""

from __future__ import annotations

from turnlog.formats.anthropic import AnthropicFormat
from turnlog.formats.base import FORMATS, format_with_profile, formats_with_profile, get_format
from turnlog.formats.bedrock import BedrockFormat
from turnlog.formats.gemini import GeminiFormat
from turnlog.formats.openai_chat import ChatFormat
from turnlog.formats.openai_responses import ResponsesFormat

__all__ = ["FORMATS", "format_with_profile", "formats_with_profile", "get_format"]

FORMATS.update(
    {f.name: f for f in (ChatFormat(), ResponsesFormat(), AnthropicFormat(), GeminiFormat(), BedrockFormat())}
)
