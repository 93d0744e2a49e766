"""Reading the history that a provider is sent."""

from __future__ import annotations

from turnlog.domain import commands as c
from turnlog.domain.errors import InvalidRequest, VersionConflict
from turnlog.domain.results import CallsOpen
from turnlog.projections.transcript.result import Transcript, TranscriptBody, from_body, to_body
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, Wire, operation
from turnlog.services.operations.presenters import show_calls
from turnlog.storage.as_of import AsOf

TRANSCRIPT = Wire(TranscriptBody, to_body, from_body)


@operation("GET", CONVERSATION + "/transcript", "reader", c.ReadTranscript, Transcript, wire=TRANSCRIPT)
def read_transcript(engine: Engine, context: Context, query: c.ReadTranscript) -> Transcript:
    """Get the history to send to a provider. It is refused while a call has no output."""

    def admit(source: AsOf) -> None:
        if waits_for := engine.admit(context, source.head).state.open_calls:
            named = ", ".join(f"{call.name} ({call.key}, {call.state})" for call in waits_for[:10])
            raise CallsOpen(
                f"The transcript waits for {len(waits_for)} open call(s): {named}. Record their outputs, or repair.",
                calls=show_calls(engine.log, context.stream, waits_for),
            )

    transcript = engine.transcripts.read(context.stream, query, admit)
    return _skipping(transcript, query) if query.skip else transcript


def _skipping(transcript: Transcript, query: c.ReadTranscript) -> Transcript:
    if query.epoch is None or query.last_turns or query.max_tokens:
        raise InvalidRequest("skip needs the epoch of the transcript that you hold, and does not go with a window.")
    if query.epoch != transcript.epoch or not transcript._drop_first(query.skip):
        raise VersionConflict("The transcript no longer begins with the messages that you hold. Read it without skip.")
    return transcript
