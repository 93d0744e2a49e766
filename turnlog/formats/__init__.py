"""The providers' formats: how each is read, checked and rendered."""

from __future__ import annotations

from turnlog.formats.anthropic import Anthropic
from turnlog.formats.base import FORMATS, format_with_profile, get_format
from turnlog.formats.bedrock import Bedrock
from turnlog.formats.gemini import Gemini
from turnlog.formats.openai_chat import OpenAIChat
from turnlog.formats.openai_responses import OpenAIResponses

__all__ = ["FORMATS", "format_with_profile", "get_format"]

FORMATS.update({f.name: f for f in (OpenAIChat(), OpenAIResponses(), Anthropic(), Gemini(), Bedrock())})
