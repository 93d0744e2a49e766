"""The facts that a conversation's log holds.

Class and field names are the stored format, and a field that equals its default is not stored. So a name or
a default never changes without a new `schema` number and an upcaster in `storage.codec`.
"""

from __future__ import annotations

from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

from turnlog.domain import jsonio

Reason = Literal[
    "hanging", "replaced", "cancelled", "stopped", "denied", "expired", "budget_exceeded", "invalid_arguments"
]
Outcome = Literal["not_run", "unknown"]
Scope = Literal["own_turn", "stale", "interrupt", "user_message", "named", "admin", "rewind", "fork"]
Ending = Literal["ended", "expired", "interrupted", "cancelled", "resumed", "forked", "redacted"]
Result = Literal["ok", "error", "cancelled"]
FailureKind = Literal[
    "invalid_request",
    "unavailable",
    "permission_denied",
    "timeout",
    "execution",
    "external",
    "resource_limit",
    "internal",
]
Disposition = Literal["never", "safe", "exhausted"]
REVISION = "revision"  # the `detail` of a replacement that is its writer's own later form of a message


@dataclass(frozen=True)
class DomainEvent:
    """Something that happened in a conversation. It follows eventsourcing's protocol for domain events."""

    schema: ClassVar[int] = 1
    TOPIC: ClassVar[str]  # eventsourcing's name for the class

    originator_id: str  # "tenant/conversation id"
    originator_version: int
    at: int  # microseconds since 1970, on the database's clock

    @property
    def tenant(self) -> str:
        return self.originator_id.partition("/")[0]

    @property
    def conversation_id(self) -> str:
        return self.originator_id.partition("/")[2]

    @classmethod
    def upcast_v0_v1(cls, state: dict[str, Any]) -> None:
        """Unpack a notification. eventsourcing's own mapper, which every `Follower` has, calls this by its name.

        `storage.codec.to_notification` packs the fields as text, because that mapper's JSON has no bytes, and
        gives `_type_` keys in a payload a meaning.
        """
        message = state.pop("message")
        for name, value in jsonio.loads(state.pop("fields").encode()).items():
            state[name] = tuple(value) if getattr(cls, name, None) == () else value
        if issubclass(cls, WithMessage):
            state["message"] = message and message.encode()


EVENT_TYPES: dict[str, type[DomainEvent]] = {}
_FIELDS: dict[type[DomainEvent], tuple[set[str], dict[str, Any]]] = {}  # the names, and the defaults
E = TypeVar("E", bound=DomainEvent)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def stored(cls: type[E]) -> type[E]:
    """Make a class a frozen event, and name it in the log."""
    cls.TOPIC = f"turnlog.events:{cls.__name__}"
    EVENT_TYPES[cls.__name__] = cls
    cls = dataclass(frozen=True, kw_only=True)(cls)
    _FIELDS[cls] = {f.name for f in fields(cls)}, {f.name: f.default for f in fields(cls) if f.default is not MISSING}
    return cls


@dataclass(frozen=True, kw_only=True)
class Unreadable(DomainEvent):
    """What a reader of the notification log gets in the place of a damaged event. It is never stored."""

    TOPIC = "turnlog.events:Unreadable"

    detail: str


def new_event(event_type: type[E], stream: str, version: int, at: int, given: dict[str, Any]) -> E:
    """Make an event as eventsourcing's mapper does. A frozen class's own constructor makes a call for each field."""
    event = object.__new__(event_type)
    values, (names, defaults) = vars(event), _FIELDS[event_type]
    values |= defaults
    values |= given
    values["originator_id"], values["originator_version"], values["at"] = stream, version, at
    if values.keys() != names:
        name = min(values.keys() ^ names)
        raise TypeError(f"{event_type.__name__} {'needs the' if name in names else 'has no'} field {name!r}")
    return event


@dataclass(frozen=True, kw_only=True)
class WithMessage(DomainEvent):
    """An event that holds a message, as the provider's own JSON."""

    format: str
    message: bytes | None = None
    joins: bool = False
    verbatim: bool = True
    images: int = 0  # how many it came with


@dataclass(frozen=True, kw_only=True)
class WithOutput(WithMessage):
    """An event whose message is one call's output. A hosted call's has no message of its own."""

    key: str
    is_error: bool = False
    built: bool = False  # turnlog made the message around a bare output


@stored
class MessageAppended(WithMessage):
    role: Literal["system", "user", "model"]
    turn_id: str | None = None
    response_id: str | None = None
    based_on: int | None = None
    continues: bool = False  # a further message of the response that the one before it began
    partial: bool = False  # the model was stopped, or its turn died, in the middle of this text
    truncated: bool = False  # a length limit ended the response. Unlike a partial one, it counts as an answer
    notice: bool = False  # turnlog wrote it, to tell the model what happened
    compacts: bool = False  # it came with a provider's compaction
    covers: tuple[Any, ...] = ()  # the first and last version of each run that this provider is then no longer sent
    queued_version: int = 0  # of the `MessageQueued` that it repeats
    client_id: str | None = None  # what its sender calls it


@stored
class ToolCallIssued(DomainEvent):
    key: str
    call_id: str
    name: str
    format: str
    response_id: str
    message_version: int
    position: int = 0  # among the calls of that message
    state: Literal["issued", "waiting", "detached"] = "issued"
    kind: str = "function"
    echo: str | None = None
    namespace: str | None = None
    hosted: bool = False
    turn_id: str | None = None
    claims: bool = False
    expires_at: int | None = None


@stored
class ToolCallStarted(DomainEvent):
    """A worker claimed the call. With `lease_seconds` it is a job, which holds a lease of its own."""

    key: str
    actor: str
    turn_id: str | None = None
    claim_id: str | None = None
    lease_seconds: float | None = None
    resumable_for: float = 0
    unasked: bool = False  # the call was waiting only in case a person had to be asked, and nobody was


@stored
class ToolCallReleased(DomainEvent):
    """The claimant gave the call back. It waits for a person or a client, and can be claimed again."""

    key: str
    actor: str
    # Set where a job's worker has left. Nobody is waited for: the job's lease has then run out as of this event.
    resumable_for: float | None = None


@stored
class ToolCallDetached(WithOutput):
    """An interim output said that the tool goes on in the background."""


@stored
class RetryScheduled(DomainEvent):
    key: str
    attempt: int  # the one that failed
    due_at: int


@stored
class ToolOutputRecorded(WithOutput):
    digest: str | None = None
    reconciled: bool = False  # the output came from the tool's reconciler, and not from its worker


@stored
class ToolCallAborted(WithOutput):
    reason: Reason
    scope: Scope
    actor: str
    outcome: Outcome
    text: str
    name: str = ""  # the tool's; empty in events of format 1
    reconciled: bool = False  # the tool's reconciler said that it had not run


@stored
class LateOutputRecorded(WithOutput):
    digest: str
    label: str


@stored
class CallSettled(WithOutput):
    """Someone found out whether an aborted call's tool had run. The model reads the message under `label`.

    A later one for the same call corrects it.
    """

    ran: bool
    digest: str  # of `ran` and the output, to tell a repeated settlement from another one
    label: str
    actor: str
    note: str | None = None  # for the record; no model reads it
    corrects: bool = False
    copy_of: int = 0  # in a fork: the version at which the conversation that made the call found this out


@stored
class CallLeftBehind(DomainEvent):
    """The model is told of a call that is not on its branch. It reads the arguments and the result under `label`."""

    key: str
    call_id: str
    message_version: int
    position: int = 0  # among the calls of that message
    output_version: int
    label: str

    @property
    def quotes(self) -> tuple[int, int]:
        return self.message_version, self.output_version


@stored
class TurnBegan(DomainEvent):
    turn_id: str
    actor: str
    lease_seconds: float
    claims: bool = False
    resumable_for: float = 0
    resumes: str | None = None
    origin: str | None = None  # the first of a chain of resumed turns
    adopted: tuple[str, ...] = ()
    is_step: bool = False  # of a run that takes a new turn for each step, and can be cancelled between two
    agent: str | None = None  # whose workers take it up if it dies
    context: Any = None
    context_version: int = 0  # of the earlier event that holds its context
    takes: tuple[int, ...] = ()  # the versions of the inputs that it takes out of the inbox
    failures: int = 0  # the turns just before it that died or failed without progress
    deaths: int = 0  # those among them that died
    setbacks: int = 0  # all of its run's turns that died or failed

    @property
    def context_source(self) -> int:
        return self.context_version if self.context is None else self.originator_version


@stored
class TurnLeft(DomainEvent):
    """The holder has stopped, and its lease has run out as of now. Its calls stay open for whoever resumes it."""

    turn_id: str
    actor: str
    error: str | None = None  # why it failed. Without one it was handed over, as in a deploy
    pause_seconds: float = 0.5  # before its first failure is tried again. It doubles with each one in a row


@stored
class CancelRequested(DomainEvent):
    """Someone asked the turn to stop. Its holder has a few seconds to store what it has."""

    turn_id: str
    actor: str


@stored
class TurnEnded(DomainEvent):
    turn_id: str
    reason: Ending
    actor: str


@stored
class InputSent(DomainEvent):
    """An agent was asked for an answer. The messages follow as events of their own."""

    input_id: str
    agent: str | None = None  # None if only the caller that attends it can answer
    steers: bool = False  # its messages are appended at once, and do not wait in the inbox
    attended: bool = False  # its caller waits to take it up itself
    messages: int = 0
    size: int = 0  # of those, in bytes
    context: Any = None
    actor: str


@stored
class MessageQueued(WithMessage):
    """A message in the inbox. No transcript has it until the turn that takes it up appends it."""

    role: Literal["system", "user"]
    client_id: str | None = None  # what its sender calls it


@stored
class InputWithdrawn(DomainEvent):
    input_id: str
    actor: str


@stored
class CallApproved(DomainEvent):
    """A waiting call may be run. For one that waits for a sub-agent, that has had a decision of its own."""

    key: str
    actor: str


@stored
class ChildCalled(DomainEvent):
    """A call has a sub-agent work in another conversation."""

    key: str
    child: str


@stored
class WorksForCall(DomainEvent):
    """This conversation is the sub-agent of a call in its parent."""

    call_key: str
    turn_id: str  # the parent's that runs the call. No earlier one may begin a turn here
    agent: str | None = None  # the one at the top of the family


@stored
class AnswerWaived(DomainEvent):
    """No worker is to answer what was asked here so far. `stopped` and `imported` also hold the inbox."""

    reason: Literal["stopped", "imported", "answered", "passed_on"]
    actor: str


@stored
class AnswerGivenUp(DomainEvent):
    """An agent's turns kept dying or failing, or one has failed in a way that another try would not mend."""

    agent: str
    turn_id: str  # the last one
    tries: int
    actor: str
    error: str | None = None


@stored
class Compacted(DomainEvent):
    through: int  # the version of the last step that the summary stands in for
    summary: str
    label: str
    actor: str


@stored
class OutputsShortened(DomainEvent):
    through: int  # the version up to which outputs are cut; in events of format 1, that of their last step
    max_characters: int
    actor: str
    since: int = 0  # the version of the first output that is cut; 0 in events of format 1


@stored
class Rewound(DomainEvent):
    to_version: int
    actor: str
    restores: bool = False  # a branch that an earlier rewind left comes back; False in events of format 1
    tells: bool = False  # the model is told of the acts that it cuts off; False in events of formats 1 and 2


@stored
class MessagesReplaced(DomainEvent):
    """From here on, a transcript holds other messages in the place of some stored ones.

    Each replacement is `{"version": …, "message": …}`, with the version of the event that holds the original. The
    message is JSON in the original's format, or None to leave the original out. Where an original of plain text is
    erased, `erased_length` has its number of characters without white space, which tells a new message from it.
    """

    cause: Literal["rejected", "withheld"]
    replacements: tuple[Any, ...] = ()
    actor: str
    detail: str = ""
    inherited: bool = False  # it repeats, in a fork, an edit that was made in a conversation which that came from


@stored
class Redacted(DomainEvent):
    """Text was overwritten in the earlier events with these versions. It holds nothing of that text."""

    receipt_id: str
    versions: tuple[int, ...] = ()
    actor: str
    replacement: str = ""  # what stands for the text; empty where whole messages were erased, and in format 2


@stored
class HoldPlaced(DomainEvent):
    """Nothing may erase or overwrite the conversation or its children. A later one gives another reason."""

    reason: str  # empty in a fork's copy
    actor: str


@stored
class HoldLifted(DomainEvent):
    actor: str


@stored
class OverwriteDeferred(DomainEvent):
    """A hold has kept the withheld messages at these versions from being overwritten. They are, once none covers it."""

    versions: tuple[int, ...] = ()  # also of the inputs and the imports that repeat them
    is_partial: bool = False  # this fork ends before one of the messages, so an import's original is to go whole
    actor: str


@stored
class OverwriteCompleted(DomainEvent):
    """All that was deferred so far has been overwritten."""

    actor: str


@stored
class ExpirySet(DomainEvent):
    expires_at: int | None = None  # when the reaper is to erase the conversation; None clears that
    actor: str


@stored
class RenderingUpgraded(DomainEvent):
    """A new release of turnlog may render this conversation's earlier messages differently."""

    epoch: int = 0  # what it is from here on, if it is not one more than a replay has counted


@stored
class ConversationUpdated(DomainEvent):
    """The conversation's details, all four as they now are."""

    owner: str | None = None
    title: str | None = None
    metadata: Any = None
    parent: str | None = None
    parent_created_at: int = 0  # set where the event links to a parent that exists
    actor: str


@stored
class MessageAnnotated(DomainEvent):
    """What an application keeps about a message, such as feedback. No provider sees it."""

    message_id: str
    metadata: Any
    actor: str


@stored
class ConversationErased(DomainEvent):
    """All earlier events of this conversation were deleted. Only the notification log has it, with version 0."""

    receipt_id: str
    events: int
    actor: str


@stored
class Forked(DomainEvent):
    """The events before this one are copies of another conversation's."""

    source: str
    actor: str


@stored
class Relinked(DomainEvent):
    """A conversation that this one came from was erased. These are all its links now; `descent.py` explains them."""

    links: tuple[Any, ...] = ()
    heir_of: str | None = None
    actor: str


@stored
class HistoryImported(DomainEvent):
    """The messages after this event are the repaired form of `original`."""

    source: str
    format: str
    digest: str
    original: Any
    findings: tuple[Any, ...] = ()


@stored
class ModelRequestFinished(DomainEvent):
    """One request to a provider. A token count of None is unknown, which is not zero."""

    provider: str
    model: str
    outcome: Result
    attempt: int = 1  # above 1 for a retry
    seconds: float | None = None
    turn_id: str | None = None
    response_id: str | None = None  # of the response that was stored with it
    provider_response_id: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    partial_text: str | None = None  # what had come when the stream broke
    input_tokens: int | None = None  # the cached ones too
    output_tokens: int | None = None  # reasoning too
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    raw_usage: Any = None


@stored
class ToolAttemptFinished(DomainEvent):
    key: str
    name: str
    outcome: Result
    attempt: int = 1
    seconds: float | None = None
    turn_id: str | None = None
    failure: FailureKind | None = None
    disposition: Disposition | None = None
    error: str | None = None


@stored
class EffectPublished(DomainEvent):
    """What a tool declared that its success means, such as `workspace.file.changed`."""

    key: str
    name: str
    data: Any = None


@stored
class RecoveryDecided(DomainEvent):
    scenario: str
    action: Literal["recover", "escalate"]
    attempts: int  # made in this turn, this one included if it recovers
    reason: str
    steps: tuple[str, ...] = ()
    turn_id: str | None = None
