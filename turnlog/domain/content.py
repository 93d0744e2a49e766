"""The one list of what each stored field holds, for events and for the columns of tables.

Every field of text, JSON or bytes is of one of three kinds, and a test fails for a field that is not listed:

- *Content* is whatever a user, a model or a tool can write freely. A redaction overwrites it. If in doubt, choose this.
- A *digest* is computed from content, which could be guessed from it. A redaction computes it anew, or drops it.
- *Structure* is turnlog's own words, and the ids and names by which things are found. A redaction leaves it.

Encryption goes by the same list: it covers the columns of content and of digests, and the secrets of endpoints.
"""

from __future__ import annotations

from typing import NamedTuple

from turnlog.domain import events as ev


class Fields(NamedTuple):
    content: tuple[str, ...]
    digests: tuple[str, ...]
    structure: tuple[str, ...]


def _fields(*, content: str = "", digests: str = "", structure: str = "") -> Fields:
    return Fields(tuple(content.split()), tuple(digests.split()), tuple(structure.split()))


# An event also has the fields of its base classes.
EVENTS: dict[type[ev.DomainEvent], Fields] = {
    ev.DomainEvent: _fields(structure="originator_id"),
    ev.WithMessage: _fields(content="message", structure="format"),
    ev.WithOutput: _fields(structure="key"),
    ev.MessageAppended: _fields(structure="role turn_id response_id covers client_id"),
    ev.ToolCallIssued: _fields(structure="key call_id name format response_id state kind echo namespace turn_id"),
    ev.ToolCallStarted: _fields(structure="key actor turn_id claim_id"),
    ev.ToolCallReleased: _fields(structure="key actor"),
    ev.RetryScheduled: _fields(structure="key"),
    ev.ToolOutputRecorded: _fields(digests="digest"),
    ev.ToolCallAborted: _fields(content="text", structure="reason scope actor outcome name"),
    ev.LateOutputRecorded: _fields(digests="digest", structure="label"),
    ev.CallSettled: _fields(content="note", digests="digest", structure="label actor"),
    ev.CallLeftBehind: _fields(structure="key call_id label"),
    ev.TurnBegan: _fields(content="context", structure="turn_id actor resumes origin adopted agent"),
    ev.TurnLeft: _fields(content="error", structure="turn_id actor"),
    ev.CancelRequested: _fields(structure="turn_id actor"),
    ev.TurnEnded: _fields(structure="turn_id reason actor"),
    ev.InputSent: _fields(content="context", structure="input_id agent actor"),
    ev.MessageQueued: _fields(structure="role client_id"),
    ev.InputWithdrawn: _fields(structure="input_id actor"),
    ev.CallApproved: _fields(structure="key actor"),
    ev.ChildCalled: _fields(structure="key child"),
    ev.WorksForCall: _fields(structure="call_key turn_id agent"),
    ev.AnswerWaived: _fields(structure="reason actor"),
    ev.AnswerGivenUp: _fields(content="error", structure="agent turn_id actor"),
    ev.Compacted: _fields(content="summary", structure="label actor"),
    ev.OutputsShortened: _fields(structure="actor"),
    ev.Rewound: _fields(structure="actor"),
    ev.MessagesReplaced: _fields(content="replacements detail", structure="cause actor"),
    ev.Redacted: _fields(content="replacement", structure="receipt_id actor"),
    ev.HoldPlaced: _fields(content="reason", structure="actor"),
    ev.HoldLifted: _fields(structure="actor"),
    ev.OverwriteDeferred: _fields(structure="actor"),
    ev.OverwriteCompleted: _fields(structure="actor"),
    ev.ExpirySet: _fields(structure="actor"),
    ev.ConversationUpdated: _fields(content="title metadata", structure="owner parent actor"),
    ev.MessageAnnotated: _fields(content="metadata", structure="message_id actor"),
    ev.ConversationErased: _fields(structure="receipt_id actor"),
    ev.Forked: _fields(structure="source actor"),
    ev.Relinked: _fields(structure="links heir_of actor"),
    ev.HistoryImported: _fields(content="source original findings", digests="digest", structure="format"),
    ev.ModelRequestFinished: _fields(
        content="provider_response_id finish_reason error partial_text raw_usage",
        structure="provider model outcome turn_id response_id",
    ),
    ev.ToolAttemptFinished: _fields(content="error", structure="key name outcome turn_id failure disposition"),
    ev.EffectPublished: _fields(content="name data", structure="key"),
    ev.RecoveryDecided: _fields(content="scenario reason steps", structure="action turn_id"),
}

# In every table, `tenant` and `conversation` are structure too.
TABLES: dict[str, Fields] = {
    "turnlog_events": _fields(content="state message", structure="topic"),
    "turnlog_attachments": _fields(content="file", digests="digest"),
    "turnlog_chunks": _fields(content="data"),
    "turnlog_idempotency": _fields(content="answer", digests="fingerprint", structure="key"),
    "turnlog_renderings": _fields(
        content="own_text memory", digests="recipes", structure="format profile made_by runs"
    ),
    "turnlog_conversations": _fields(content="snapshot", structure="turn_id"),
    "turnlog_calls": _fields(digests="rest", structure="call_id name state turn_id reason outcome claim_id known"),
    "turnlog_details": _fields(digests="labels", structure="owner parent"),
    "turnlog_agenda": _fields(structure="agent"),
    "turnlog_links": _fields(structure="target"),
    "turnlog_search_entries": _fields(digests="terms"),
    "turnlog_search_progress": _fields(structure="owner"),
    "turnlog_activity": _fields(structure="kind name model turn_id call_key outcome"),
    "turnlog_landmarks": _fields(structure="kind"),
    "turnlog_message_marks": _fields(structure="kind"),
    "turnlog_erasures": _fields(structure="receipt_id actor kind"),
    "turnlog_migrations": _fields(structure="name"),
    "turnlog_encryption": _fields(structure="store_id standing"),
    "turnlog_conversation_keys": _fields(structure="key_id wrapped"),
    "turnlog_doomed_keys": _fields(structure="key_id"),
    "turnlog_keys": _fields(structure="id role name digest"),
    "turnlog_reconcilers": _fields(structure="tool url secret"),
    "turnlog_webhooks": _fields(structure="id url secret types"),
    "turnlog_deliveries": _fields(structure="webhook error sent_as"),
}

# The structure whose value a caller or a model chooses. A redaction's receipt says if a text is left in one of these.
GIVEN_NAMES = frozenset(
    {"call_id", "name", "namespace", "echo", "claim_id", "owner", "parent", "source", "actor", "provider", "model"}
    | {"agent", "child", "client_id"}
)

# Under these keys, the stored answer to an idempotent request repeats content.
IN_ANSWERS = frozenset({"arguments", "title", "metadata", "detail", "note", "context"})


def fields_of(event_type: type[ev.DomainEvent]) -> Fields:
    listed = [EVENTS[base] for base in event_type.__mro__ if base in EVENTS]
    return Fields(*(sum(kind, ()) for kind in zip(*listed, strict=True)))
