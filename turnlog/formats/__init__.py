"""The providers' formats: how each is read, checked and rendered."""

from __future__ import annotations

from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.formats.base import Format
from turnlog.formats.openai_chat import OpenAIChat

FORMATS: dict[str, Format] = {format.name: format for format in (OpenAIChat(),)}


def get_format(name: str) -> Format:
    try:
        return FORMATS[name]
    except KeyError:
        raise InvalidRequest(f"There is no format {quoted(name)}. Use one of: {', '.join(FORMATS)}.") from None
