"""A conversation as a page shows it at one moment. Both protocols are written from this."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from turnlog.domain.ids import minted_version
from turnlog.domain.results import Call
from turnlog.formats.display.parts import FilePart, ReasoningPart, ShownPart, TextPart, ToolCallPart
from turnlog.projections.messages.results import ShownMessage, WaitingInput
from turnlog.services.operations.drafts import AnswerStatus

OUR_ID = "turnlog:"  # begins the id of a question that no browser has named
LIVE: tuple[AnswerStatus, ...] = ("answering", "stopping")
BUSY: tuple[AnswerStatus, ...] = (*LIVE, "due")
CallStage = Literal["running", "approval", "client", "job", "denied", "failed", "done"]
OUT_OF_DATE = "The conversation has moved on. Please reload the page."


@dataclass(frozen=True, slots=True)
class PageCall:
    id: str
    name: str
    arguments: str
    stage: CallStage
    output: str = ""

    @property
    def is_open(self) -> bool:
        return self.stage in ("running", "approval", "client")


PagePart = TextPart | ReasoningPart | FilePart | PageCall


@dataclass(frozen=True, slots=True)
class PageResponse:
    id: str | None  # None while it is a draft
    parts: Sequence[PagePart]
    partial: bool = False


@dataclass(frozen=True, slots=True)
class PageQuestion:
    stored_id: str  # the message's, or the input's while it waits
    version: int  # of the event that holds it
    parts: Sequence[TextPart | FilePart]
    waits: bool = False


@dataclass(slots=True)
class PageExchange:
    """A user's message and the responses to it. Responses that open a conversation have no question."""

    id: str
    question: PageQuestion | None
    responses: list[PageResponse] = field(default_factory=list)
    followed_by: str | None = None  # the id of the message before which a new answer would begin

    @property
    def waits(self) -> bool:
        return self.question is not None and self.question.waits

    @property
    def calls(self) -> list[PageCall]:
        return [part for response in self.responses for part in response.parts if isinstance(part, PageCall)]

    @property
    def asks(self) -> bool:
        return any(call.stage in ("approval", "client") for call in self.calls)

    @property
    def ends_in_an_answer(self) -> bool:
        return any(not isinstance(part, PageCall) for last in self.responses[-1:] for part in last.parts[-1:])

    @property
    def is_partial(self) -> bool:
        return bool(self.responses) and self.responses[-1].partial


@dataclass(frozen=True, slots=True)
class Scene:
    stored: Sequence[PageExchange] = ()  # the last is the one that is being answered, if any is
    queued: Sequence[PageExchange] = ()
    undecided: Mapping[str, Call] = field(default_factory=dict)  # the calls that wait, also in sub-agents, by key
    status: AnswerStatus = "idle"
    version: int = 0
    is_steady: bool = True  # nothing was stored while it was read

    @property
    def exchanges(self) -> list[PageExchange]:
        return [*self.stored, *self.queued]

    @property
    def unfinished(self) -> list[PageExchange]:
        """The last exchange, and those that wait behind it."""
        return [*self.stored[-1:], *self.queued]

    @property
    def is_busy(self) -> bool:
        return self.status in BUSY

    def find(self, id: str) -> PageExchange | None:
        return next((exchange for exchange in reversed(self.exchanges) if exchange.id == id), None)

    def is_past(self, exchange: PageExchange) -> bool:
        return not exchange.waits and exchange is not self.stored[-1]

    def has_moved_on(self, exchange: PageExchange | None, to: str | None) -> bool:
        return exchange is not None and self.is_past(exchange) and to is not None and self.find(to) is not None

    def is_over(self, exchange: PageExchange) -> bool:
        """Say whether nothing more will come of an exchange, until the page acts."""
        if self.is_past(exchange):
            return True
        # A turn waits for its client's tools, but a page sends their outputs only once its stream has ended.
        needs_the_page = {call.stage for call in exchange.calls if call.is_open} == {"client"}
        return self.is_steady and (needs_the_page or not self.is_busy)

    def failure(self, exchange: PageExchange | None) -> str | None:
        """Say in a customer's words why an exchange that is over has no answer."""
        if exchange is None:
            return "This message is no longer in the conversation. Please reload the page."
        if self.is_past(exchange):
            return None if exchange.ends_in_an_answer else OUT_OF_DATE
        if self.status == "overdue":
            return "Your message is saved, but cannot be answered just now. Please come back later."
        is_whole = exchange.ends_in_an_answer and not exchange.is_partial  # as after a switch to an earlier answer
        return "The answer failed. Please try again." if self.status == "given_up" and not is_whole else None

    def with_draft(self, parts: Sequence[TextPart | ReasoningPart]) -> Scene:
        if not parts:
            return self
        *earlier, last = self.stored or [PageExchange(OUR_ID, None)]
        return replace(self, stored=[*earlier, replace(last, responses=[*last.responses, PageResponse(None, parts)])])


@dataclass(frozen=True, slots=True)
class Staging:
    """What it takes to turn messages into exchanges."""

    conversation_id: str
    client_tools: Collection[str]
    waiting: Sequence[Call]
    status: AnswerStatus

    def exchanges(self, messages: Sequence[ShownMessage]) -> list[PageExchange]:
        """No page gets a system message or a notice."""
        found: list[PageExchange] = []
        for message in _with_outputs_in_their_calls(messages):
            is_notice = any(part.type == "notice" for part in message.parts)
            if found and found[-1].followed_by is None and (message.role != "system" or is_notice):
                found[-1].followed_by = message.id
            if message.role == "user":
                question = PageQuestion(message.id, message.version, _asked(message.parts))
                found.append(PageExchange(_page_id(message.client_id, message.id), question))
            elif message.role == "assistant":
                found = found or [PageExchange(OUR_ID, None)]
                parts = self._with_the_pages_calls_last(list(self._parts(message)))
                found[-1].responses.append(PageResponse(message.id, parts, message.partial))
        return found

    def _parts(self, message: ShownMessage) -> Iterator[PagePart]:
        calls = [part for part in message.parts if isinstance(part, ToolCallPart)]
        # A page cannot nest calls, so what sub-agents ask stands in the place of the calls that wait for them.
        below = [c for c in self.waiting if c.conversation_id != self.conversation_id and not c.approved]
        own = {call.key for call in self.waiting}
        above = [call for call in calls if call.state == "waiting" and call.key not in own]
        gives_way = above if below and self.status not in LIVE else []
        for index, part in enumerate(message.parts):
            if isinstance(part, ToolCallPart) and part not in gives_way:
                id, stage = part.key or f"{message.id}:{index}", self._stage(part)
                yield PageCall(id, part.name, part.arguments or "{}", stage, part.output or "")
            elif isinstance(part, FilePart) or (isinstance(part, TextPart | ReasoningPart) and part.text):
                yield part
        for call in below if gives_way else ():
            yield PageCall(call.key, call.name, call.arguments or "{}", self._asks(call.name))
        yield from (file for call in calls for file in call.files)

    def _with_the_pages_calls_last(self, parts: list[PagePart]) -> list[PagePart]:
        """A page runs its tool whenever it is sent the call. So it is asked only once its stream is about to end."""
        running = any(isinstance(part, PageCall) and part.stage == "running" for part in parts)
        if not (running and self.status in BUSY):
            return parts
        return [
            replace(part, stage="running") if isinstance(part, PageCall) and part.stage == "client" else part
            for part in parts
        ]

    def _stage(self, call: ToolCallPart) -> CallStage:
        if call.state == "waiting" and not call.approved and any(call.key == own.key for own in self.waiting):
            return self._asks(call.name)
        if call.state in ("waiting", "issued", "running"):
            return "running"
        if call.state == "detached":
            return "job"
        if call.reason == "denied":
            return "denied"
        return "failed" if call.is_error or call.settled == "not_run" else "done"

    def _asks(self, name: str) -> CallStage:
        """A live turn may yet refuse a call by itself, so a person is asked only once it has ended."""
        return "client" if name in self.client_tools else "running" if self.status in LIVE else "approval"


def queued_exchanges(inbox: Sequence[WaitingInput]) -> list[PageExchange]:
    return [
        PageExchange(
            _page_id(sent.client_id, sent.id),
            PageQuestion(sent.id, (minted_version(sent.id) or 0) + 1, _asked(sent.parts), waits=True),
        )
        for sent in inbox
        if sent.parts
    ]


def _with_outputs_in_their_calls(messages: Sequence[ShownMessage]) -> list[ShownMessage]:
    """A provider may answer its own call in a later response."""
    joined = [replace(message, parts=[]) for message in messages]
    places: dict[str, tuple[list[ShownPart], int, ToolCallPart]] = {}
    for message, parts in zip(messages, (one.parts for one in joined), strict=True):
        for part in message.parts:
            if isinstance(part, ToolCallPart) and part.hosted:
                if part.arguments is None and part.call_id in places:
                    earlier, index, call = places.pop(part.call_id)
                    earlier[index] = replace(call, output=part.output, files=part.files, is_error=part.is_error)
                    continue
                places[part.call_id] = parts, len(parts), part
            parts.append(part)
    return joined


def _page_id(client_id: str | None, stored_id: str) -> str:
    """An input that its sender has not named goes by its own id, in the inbox and once it is a message."""
    is_named = client_id is not None and not (client_id.startswith("in_") and minted_version(client_id))
    return ("" if is_named else OUR_ID) + (client_id or stored_id)


def _asked(parts: Sequence[ShownPart]) -> list[TextPart | FilePart]:
    return [part for part in parts if isinstance(part, TextPart | FilePart)]
