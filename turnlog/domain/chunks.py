"""What a turn streams to its readers. A chunk is any JSON, and no event.

Three kinds have a meaning for the text that is kept if the turn does not finish: a string and
`{"type": "text", "text": …}` are pieces of the model's answer, and `{"type": "reset"}` takes back those so far.
"""

from __future__ import annotations

from collections.abc import Iterable


def answer_text(chunks: Iterable[object]) -> str:
    pieces: list[str] = []
    for chunk in chunks:
        kind = chunk.get("type") if isinstance(chunk, dict) else None
        piece = chunk.get("text") if isinstance(chunk, dict) and kind == "text" else chunk
        if kind == "reset":
            pieces.clear()
        elif isinstance(piece, str):
            pieces.append(piece)
    text = "".join(pieces)
    return text if text.strip() else ""
