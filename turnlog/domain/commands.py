"""What a caller can ask for. Each class is an HTTP body or query, and checks the Python arguments too."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.events import Disposition, FailureKind, Outcome, Reason, Result
from turnlog.domain.limits import printable
from turnlog.domain.times import from_datetime

DAY = 86_400
MOST_CONTEXT_BYTES, _MOST_CONTEXT_DEPTH = 16 * 1024, 32
FormatName = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]
OnBusy = Literal["reject", "wait", "interrupt"]
StateFilter = Literal["open", "issued", "running", "waiting", "detached", "answered", "aborted"]


def _in_range(moment: datetime) -> datetime:
    if not 1970 < moment.year < 9999:
        raise ValueError("the year must lie between 1971 and 9998")
    return moment.astimezone(UTC)


def check_context(context: Any) -> Any:
    """Another process must read back just what was given, so nothing is converted."""
    try:
        is_plain = json.loads(text := json.dumps(context, allow_nan=False, ensure_ascii=False)) == context
    except (TypeError, ValueError, RecursionError):
        is_plain = False
    if not is_plain:
        raise ValueError("it must be plain JSON: dicts with text keys, lists, text, numbers, booleans and None")
    if (size := len(text.encode(errors="surrogatepass"))) > MOST_CONTEXT_BYTES:
        raise ValueError(f"it takes {size} bytes as JSON, and the limit is {MOST_CONTEXT_BYTES}")
    return jsonio.loads(jsonio.dumps_checked(context, _MOST_CONTEXT_DEPTH))


def _check_agent(name: str) -> str:
    if not name.isprintable() or name != name.strip():
        raise ValueError("an agent's name is printable text, with no space at its ends")
    return name


AgentName = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_check_agent)]
TurnContext = Annotated[Any, AfterValidator(check_context)]
Id = Annotated[str, Field(min_length=1)]
ShortText = Annotated[str, Field(max_length=1000), AfterValidator(printable)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Version = Annotated[Count, Field(strict=True)]
Age = Annotated[float, Field(ge=0, le=36_500 * DAY)]
Lease = Annotated[float, Field(ge=1, le=DAY)]
Grace = Annotated[float, Field(ge=0, le=30 * DAY)]
Moment = Annotated[AwareDatetime, AfterValidator(_in_range)]
PageSize = Annotated[int, Field(ge=1, le=1000)]


class Command(BaseModel):
    # An unknown field is refused: a misspelt `expected_version` must not pass for an absent one.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def given(self) -> dict[str, Any]:
        """The fields that differ from their defaults, so that one added in a later version changes no request."""
        declared = self.__pydantic_fields__
        return {name: value for name, value in self.__dict__.items() if value != declared[name].default}


C = TypeVar("C", bound=Command)
Model = TypeVar("Model", bound=BaseModel)


def checked(command_type: type[Model], fields: object) -> Model:
    try:
        command: Model = command_type.__pydantic_validator__.validate_python(fields)
    except ValidationError as error:
        faults = error.errors(include_input=False, include_url=False)[:5]
        listed = "; ".join(f"{'.'.join(map(str, f['loc']))[:80] or 'request'}: {_cause(f['msg'])}" for f in faults)
        raise InvalidRequest(f"{printable(listed)}.") from None
    return command


def _cause(message: str) -> str:
    # pydantic names the type that a field is held in, and JSON has no tuples.
    return message.removeprefix("Value error, ").replace("a valid tuple", "a valid list")


class Nothing(Command):
    """No field is needed."""


class Append(Command):
    format: FormatName
    messages: Annotated[list[Any], Field(min_length=1, description="In the provider's own JSON.")]
    response_id: Id | None = None
    turn_id: Id | None = None
    based_on: Version | None = Field(None, description="The transcript version that the model's response answers.")
    expected_version: Version | None = Field(None, description="0 for a conversation that must be new.")
    waiting: tuple[str, ...] = Field((), description="Ids of calls that a person or a client must act on first.")
    detached: tuple[str, ...] = Field((), description="Ids of calls that run in the background.")
    expires_at: Moment | None = Field(None, description="When the waiting calls, or else the detached ones, expire.")
    partial: StrictBool = Field(False, description="The model's text was cut short, as by a stop.")
    covers: Annotated[tuple[tuple[Version, Version], ...], Field(max_length=10_000)] = Field(
        (), description="With a provider's compaction: the runs of versions that its provider is no longer sent."
    )


class StartCall(Command):
    turn_id: Id | None = None
    lease_seconds: Lease | None = Field(None, description="Gives the call a lease of its own, for a queue's worker.")
    resumable_for: Grace = Field(0, description="For how long after that lease another worker may claim the call.")
    unasked: StrictBool = Field(False, description="The call is waiting, but no person has had to approve it.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.resumable_for and self.lease_seconds is None:
            raise ValueError("resumable_for needs lease_seconds")
        return self


class ReleaseCall(Command):
    turn_id: Id | None = None
    claim_id: Id | None = Field(None, description="What the claim gave. Needed if it was made with no turn.")


class RecordOutput(Command):
    output: Any = Field(description="Text, the format's own parts, or any JSON.")
    is_error: StrictBool = False
    turn_id: Id | None = None
    response_id: Id | None = None


class AbortCall(Command):
    reason: Reason
    turn_id: Id | None = None
    never_ran: StrictBool = Field(False, description="The call's owner knows that the tool did not run.")
    note: Annotated[str, Field(max_length=4000)] | None = Field(None, description="Added to the model's text.")
    may_have_run: StrictBool = Field(False, description="The tool may have run, though nobody claimed the call.")
    claim_id: Id | None = Field(None, description="What the claim gave. It shows who owns a call with no turn.")

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.never_ran and self.may_have_run:
            raise ValueError("never_ran and may_have_run contradict each other")
        return self


class Repair(Command):
    scope: Literal["own_turn", "stale"]
    response_ids: tuple[Id, ...] | None = None
    turn_id: Id | None = None

    @model_validator(mode="after")
    def _names_its_calls(self) -> Self:
        if self.scope == "own_turn" and self.response_ids is None and self.turn_id is None:
            raise ValueError("the own_turn scope needs response_ids or turn_id")
        if self.scope == "stale" and self.response_ids is not None:
            raise ValueError("the stale scope takes no response_ids")
        return self


class AdminRepair(Command):
    conversation_id: Id | None = None
    older_than_seconds: Age | None = None
    dry_run: StrictBool = False


class BeginTurn(Command):
    lease_seconds: Lease = 30
    on_busy: OnBusy = "reject"
    wait_seconds: Annotated[float, Field(ge=0, le=600)] = Field(30, description="The limit for on_busy=wait.")
    claims: StrictBool = Field(False, description="Every tool of this turn claims its call before it runs.")
    resume: Id | None = Field(None, description="The dead or suspended turn whose open calls this one adopts.")
    resumable_for: Grace = 0
    is_step: StrictBool = Field(False, description="The run goes on in later turns, and a cancel between two is kept.")
    format: FormatName | None = None
    messages: list[Any] = Field([], description="The turn's first messages, to append in the same commit.")
    agent: AgentName | None = Field(None, description="Whose workers take the turn up if it dies.")
    context: TurnContext = Field(None, description="Any JSON, which a turn that resumes this one gets back.")
    in_order: StrictBool = Field(False, description="The conversation is busy too while earlier input waits.")
    takes: Id | None = Field(None, description="The id of an attended input, to take out of the inbox in its order.")
    called_by: Id | None = Field(None, description="In a sub-agent: the parent's turn, which it must still work for.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.messages and self.format is None:
            raise ValueError("messages need a format")
        if self.takes is not None and (self.messages or self.resume or self.on_busy == "interrupt"):
            raise ValueError("takes does not go with messages, resume or on_busy=interrupt")
        return self


class LeaveTurn(Command):
    error: ShortText | None = Field(None, description="Why the turn has failed. Without one it is handed over.")
    pause_seconds: Annotated[float, Field(ge=0, le=300)] = Field(
        0.5, description="With an error: the wait before the next try. It doubles with each failure in a row."
    )
    unless_finished: StrictBool = Field(
        False, description="End it instead, if it has answered or waits for a decision."
    )


class Send(Command):
    format: FormatName
    messages: list[Any] = Field(description="A user's or system messages. With none, the history is to be answered.")
    agent: AgentName | None = Field(None, description="Who is to answer.")
    mode: Literal["queue", "steer"] = Field("queue", description="steer reaches the live turn's next request.")
    context: TurnContext = Field(None, description="Any JSON, for the turn that answers.")
    attended: StrictBool = Field(False, description="The caller takes it up itself, and a worker only if it does not.")
    owner: Id | None = Field(None, description="A new conversation gets it. Anyone else's counts as unknown.")
    client_id: Id | None = Field(None, description="The sender's own id for the first of the user's messages.")
    rewind_before: Id | None = Field(None, description="A message to go back before, in the same commit.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.agent is None and not self.attended:
            raise ValueError("agent must name who is to answer")
        if self.attended and self.mode == "steer":
            raise ValueError("attended does not go with mode=steer")
        return self


class TakeUp(Command):
    agent: AgentName
    lease_seconds: Lease = 30
    claims: StrictBool = Field(False, description="Every tool of this turn claims its call before it runs.")
    resumable_for: Grace = 3600
    max_tries: Annotated[int, Field(ge=1, le=100)] = Field(5, description="Turns in a row that may fail or die.")
    resume_answered: StrictBool = Field(
        False, description="Resume a turn too that died after a response with no calls."
    )


class Edit(Command):
    turn_id: Id | None = None
    expected_version: Version | None = None
    based_on: Version | None = Field(None, description="The transcript version that the caller has read.")


class Compact(Edit):
    summary: Annotated[str, Field(pattern=r"\S")]
    keep_last_turns: Version = 1


class Shorten(Edit):
    max_characters: Version
    keep_last_turns: Version = 1


class Rewind(Edit):
    to_version: Version
    tells: StrictBool | None = Field(
        None, description="Whether the model is told of the acts that leave. By default it is, unless to_version is 0."
    )


class Fork(Command):
    target: Id
    at_version: Annotated[Version, Field(ge=1)] | None = None


class ReadTranscript(Command):
    format: FormatName
    profile: ShortText | None = None
    last_turns: Annotated[Count, Field(ge=1)] | None = None
    max_tokens: Annotated[Count, Field(ge=1)] | None = None
    skip: Count = Field(0, description="Leave out this many of the first messages, which you hold already.")
    epoch: Count | None = Field(None, description="With `skip`: the epoch of the transcript that you hold.")


class Paged(Command):
    limit: PageSize = 100
    cursor: Annotated[str, Field(max_length=4000)] | None = None


class ReadEvents(Paged):
    limit: PageSize = 1000
    after: Count = Field(0, description="Only events with a higher version.")
    before: Count | None = Field(None, description="Only events with a lower version.")


class ListCalls(Paged):
    state: StateFilter | None = None
    tool: ShortText | None = None
    older_than_seconds: Age | None = Field(None, description="Since the call was issued or claimed.")
    conversation_id: Id | None = None
    outcome: Outcome | None = Field(None, description="Only calls that were aborted with this outcome.")
    unsettled: bool = Field(False, description="Only calls whose tool may have run, and that nobody has settled.")

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if (self.outcome or self.unsettled) and self.state not in (None, "aborted"):
            raise ValueError(f"outcome and unsettled select aborted calls, so they do not go with state={self.state}")
        return self


class ListConversations(Paged):
    state: StateFilter | None = Field(None, description="Only those that have a call in this state.")
    tool: ShortText | None = None
    older_than_seconds: Age | None = Field(None, description="Since the last event.")
    prefix: ShortText = ""
    owner: Id | None = None
    parent: Id | None = None
    metadata: Annotated[str, Field(max_length=2000)] | None = Field(
        None, description="A JSON object. Only conversations whose metadata has all its pairs."
    )
    order: Literal["id", "recent"] = Field("id", description="recent begins with the newest last message.")
    needs_answer: bool = Field(False, description="Only those that wait for a worker, the longest waiting first.")
    given_up: bool = Field(False, description="Only those whose answer was given up, the oldest first.")
    on_hold: bool = Field(False, description="Only those on which a hold was placed, the oldest hold first.")
    agent: AgentName | None = Field(None, description="With needs_answer: only those that wait for this agent.")

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.agent is not None and not self.needs_answer:
            raise ValueError("agent needs needs_answer")
        if (lists := self.needs_answer + self.given_up + self.on_hold) > 1:
            raise ValueError("needs_answer, given_up and on_hold are different lists. Ask for one")
        if lists and (self.state or self.tool or self.order != "id"):
            raise ValueError("needs_answer, given_up and on_hold have an order of their own, and take no state or tool")
        return self


Name = Annotated[str, Field(min_length=1, max_length=256), AfterValidator(printable)]
Attempt = Annotated[Version, Field(ge=1)]
Seconds = Annotated[float, Field(ge=0, le=30 * DAY)]


class ReportRequest(Command):
    provider: Name
    model: Name
    outcome: Result = "ok"
    attempt: Attempt = Field(1, description="Above 1 for a retry.")
    seconds: Seconds | None = None
    turn_id: Id | None = None
    provider_response_id: ShortText | None = None
    finish_reason: ShortText | None = None
    error: ShortText | None = None
    partial_text: Any = Field(None, description="The text that had come when the stream broke.")
    input_tokens: Version | None = Field(None, description="The cached ones too. Leave out what is unknown.")
    output_tokens: Version | None = Field(None, description="Reasoning too.")
    cache_read_tokens: Version | None = None
    cache_write_tokens: Version | None = None
    reasoning_tokens: Version | None = None
    raw_usage: Any = Field(None, description="The provider's own usage object.")
    format: FormatName | None = None
    messages: list[Any] = Field([], description="The response, to append in the same commit.")
    based_on: Version | None = None
    waiting: tuple[str, ...] = ()
    detached: tuple[str, ...] = ()
    partial: StrictBool = False
    cut_off: tuple[str, ...] = Field((), description="Ids of calls that must not run. They are aborted at once.")
    start: tuple[str, ...] = Field((), description="Ids of calls to claim in the same commit.")
    ends_turn: StrictBool = Field(False, description="End the turn in the same commit.")
    unless_unread: StrictBool = Field(False, description="With ends_turn: not if a user's message is yet to be read.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.messages and self.format is None:
            raise ValueError("messages need a format")
        if self.ends_turn and (self.turn_id is None or self.start):
            raise ValueError("ends_turn needs a turn_id, and no call to start")
        if (self.waiting or self.detached or self.cut_off or self.start) and not self.messages:
            raise ValueError("waiting, detached, cut_off and start name calls in messages, but there are no messages")
        if not isinstance(self.partial_text, str | None):  # pydantic's own text refuses half a surrogate pair
            raise ValueError("partial_text must be text")
        return self

    def as_append(self) -> Append:
        shared = ("format", "messages", "turn_id", "based_on", "waiting", "detached", "partial")
        return checked(Append, {name: getattr(self, name) for name in shared})


class ReportAttempt(Command):
    outcome: Result = "ok"
    attempt: Attempt = 1
    seconds: Seconds | None = None
    turn_id: Id | None = None
    failure: FailureKind | None = None
    disposition: Disposition | None = None
    error: ShortText | None = None
    retry_in_seconds: Seconds | None = Field(None, description="The call is not stale before this has passed.")
    output: Any = Field(None, description="Unless null, the call's output, to record in the same commit.")
    effect: Name | None = Field(None, description="An event to publish with a successful output.")
    effect_data: Any = None

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.retry_in_seconds is not None and (self.outcome != "error" or self.output is not None):
            raise ValueError("retry_in_seconds needs the outcome error, and no output")
        if self.outcome == "ok" and (self.failure or self.disposition):
            raise ValueError("failure and disposition do not go with the outcome ok")
        if self.effect is not None and self.outcome != "ok":
            raise ValueError("an effect needs the outcome ok")
        return self


class ReportRecovery(Command):
    scenario: Name
    action: Literal["recover", "escalate"]
    attempts: Version
    reason: ShortText
    steps: Annotated[tuple[Name, ...], Field(max_length=100)] = ()
    turn_id: Id | None = None


class ReadClaim(Command):
    turn_id: Id


class ReadUsage(Paged):
    by: Literal["model", "conversation", "turn", "owner"] = "model"
    conversation_id: Id | None = None
    since_seconds: Age | None = Field(None, description="Only the requests of the last so many seconds.")
    start: AwareDatetime | None = Field(None, description="Only the requests from this time on. It needs a zone.")
    end: AwareDatetime | None = Field(None, description="Only the requests before this time. It needs a zone.")

    @model_validator(mode="after")
    def _is_one_range(self) -> Self:
        if self.since_seconds is not None and (self.start or self.end):
            raise ValueError("give since_seconds, or start and end, but not both")
        if self.start and self.end and from_datetime(self.end) < from_datetime(self.start):
            raise ValueError("end is before start")
        return self


class ReadHealth(Command):
    since_seconds: Age = Field(DAY, description="How far to look back.")
