"""Every refusal, with the stable code and HTTP status that it travels under."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar


class TurnlogError(Exception):
    """The base of all turnlog errors. `detail` names the cause and the mend."""

    code: ClassVar[str] = "internal_error"
    status: ClassVar[int] = 500
    by_code: ClassVar[dict[str, type[TurnlogError]]] = {}

    def __init__(self, detail: str, **fields: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.fields = fields

    def __init_subclass__(cls, *, code: str | None = None, status: int | None = None) -> None:
        if status is not None:
            cls.status = status
        if code is not None:
            cls.code = code
            TurnlogError.by_code[code] = cls


class InvalidRequest(TurnlogError, ValueError, code="invalid_request", status=422):
    """An argument or a field has the wrong type or value."""


class InvalidMessage(InvalidRequest, code="invalid_message"):
    """A message does not have the shape of its format."""


class MalformedJson(InvalidRequest, code="malformed_json", status=400):
    """The text is not JSON."""


class LimitExceeded(InvalidRequest, code="limit_exceeded"):
    """Too deep, too many messages, or too long an id."""


class TooLarge(LimitExceeded, code="too_large", status=413):
    """More bytes than one request may hold."""


class InboxFull(LimitExceeded, code="inbox_full"):
    """The conversation's inbox holds as many inputs, or as many bytes, as it may."""


class IdempotencyKeyReused(InvalidRequest, code="idempotency_key_reused"):
    """The key was first used for another request."""


class Unauthorized(TurnlogError, code="unauthorized", status=401):
    """The API key is missing, unknown or revoked."""


class Forbidden(TurnlogError, code="forbidden", status=403):
    """The caller may not do this."""


class NotFound(TurnlogError, LookupError, code="not_found", status=404):
    """The thing named does not exist."""


class UnknownConversation(NotFound, code="unknown_conversation"):
    """The conversation was never written to, or it was erased."""


class UnknownCall(NotFound, code="unknown_call"):
    """No call of the conversation has this key or provider id."""


class UnknownTurn(NotFound, code="unknown_turn"):
    """No turn of the conversation has this id."""


class UnknownMessage(NotFound, code="unknown_message"):
    """The conversation has no message with this id, on any branch."""


class UnknownInput(NotFound, code="unknown_input"):
    """Nothing was sent to the conversation under this id."""


class UnknownFile(NotFound, code="unknown_file"):
    """The conversation holds no file with this id."""


class Conflict(TurnlogError, code="conflict", status=409):
    """The conversation's state forbids the request."""


class VersionConflict(Conflict, code="version_conflict"):
    """The conversation is not at `expected_version`."""


class ConversationExists(Conflict, code="conversation_exists"):
    """The target of a fork or an import is taken."""


class OnHold(Conflict, code="on_hold"):
    """A hold covers a conversation that the request would erase, overwrite or take out from under it."""

    @property
    def held(self) -> str:
        """The id of the conversation on which the hold was placed."""
        return str(self.fields["held"])


class AlreadyStarted(Conflict, code="already_started"):
    """Another worker has claimed the call."""


class AlreadyApproved(Conflict, code="already_approved"):
    """The waiting call has had its one decision."""


class NotInInbox(Conflict, code="not_in_inbox"):
    """The input was taken up by a turn, or withdrawn."""


class AlreadyAnswered(Conflict, code="already_answered"):
    """The call has its one output."""


class AlreadyAborted(Conflict, code="already_aborted"):
    """The call was aborted, and must not be run."""


class CallExpired(Conflict, code="call_expired"):
    """The call waited past its `expires_at`, and must not be run."""


class NotInDoubt(Conflict, code="not_in_doubt"):
    """Only a call that was aborted with an unknown outcome can be settled."""


class AlreadySettled(Conflict, code="already_settled"):
    """The call was settled with another answer, which is final."""


class AmbiguousCall(Conflict, code="ambiguous_call"):
    """Several calls with this provider id could own the output."""

    @property
    def keys(self) -> Sequence[str]:
        return tuple(self.fields["keys"])


class TurnInProgress(Conflict, code="turn_in_progress"):
    """Another turn holds a live lease."""


class TurnEnded(Conflict, code="turn_ended"):
    """The turn ended, was interrupted or was reaped, and is fenced."""


class PositionLost(TurnlogError, code="position_lost", status=410):
    """The log no longer holds the place where a reader left off."""


class Unavailable(TurnlogError, code="unavailable", status=503):
    """The database or the server is away. A write may or may not have been stored."""


class ConfigurationError(TurnlogError, code="configuration_error"):
    """A URL, a setting or the database's schema is not usable."""


class CorruptLog(TurnlogError, code="corrupt_log"):
    """Stored data cannot be read."""


class KeyDestroyed(CorruptLog, code="key_destroyed", status=410):
    """The conversation was erased, and what a restored backup still holds of it cannot be decrypted."""


def cause_of(error: BaseException) -> str:
    """Name an error for a log or a record. Another exception's own words might hold a message's text."""
    return error.detail if isinstance(error, TurnlogError) else type(error).__name__


def quoted(text: object) -> str:
    """Show a caller's value inside a message: escaped, and cut to a readable length."""
    shown = repr(text)
    return shown if len(shown) <= 80 else shown[:77] + "..."
