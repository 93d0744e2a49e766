"""What a turn streams to its readers. Chunks are no events."""

from __future__ import annotations


def text_of(data: object) -> str:
    """The share of a chunk that is the model's answer: all of a string, or `text` of `{"type": "text", …}`."""
    if isinstance(data, dict) and data.get("type") == "text":
        data = data.get("text")
    return data if isinstance(data, str) else ""
