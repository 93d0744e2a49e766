"""Running commands: decide on a cached head, commit under its guard, and on any doubt load and decide again.

One conversation's commands queue in the process, so they never race each other. Those that wait together are decided
one after the other, and commit as one.
"""

from __future__ import annotations

import random
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, cast

from eventsourcing.persistence import IntegrityError

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog, Unavailable, quoted
from turnlog.domain.ports import Past
from turnlog.domain.state import Head
from turnlog.domain.tool_calls import CallRecord, Verdict
from turnlog.services.cache import Cache
from turnlog.services.context import Context
from turnlog.services.outages import Outages
from turnlog.storage.application import Conversations
from turnlog.storage.batcher import Batcher, Ticket
from turnlog.storage.commit import Answer, head_after, lapsed_at
from turnlog.storage.database import Database
from turnlog.storage.event_log import EventLog

_CONTENTION_SECONDS = 30
_MOST_TRIES_ON_ONE_HEAD = 20
_HEAD_BYTES, _CALL_BYTES = 1200, 1100  # rough weights of the Python objects
_MOST_BYTES = 1024 * 1024  # of messages; a commit takes no further command once it has this much
_jitter = random.Random()


@dataclass(slots=True)
class Work:
    """A command. `act` may be called several times, and on another thread."""

    context: Context
    act: Callable[[ConversationAggregate], Any]
    creates: bool = False
    # It reads the log only through the aggregate's rules, so it can be decided behind others in one commit.
    shares: bool = False
    on_replay: Callable[[ConversationAggregate, Any], None] | None = None
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    asked_about: dict[str, CallRecord] = field(default_factory=dict)  # the calls of those verdicts, as they were then

    def verdicts_for(self, calls: Mapping[str, CallRecord]) -> dict[str, Verdict]:
        """A verdict says nothing of a worker that has claimed the call since it was asked for."""
        moved = {key for key, was in self.asked_about.items() if calls.get(key, was).since != was.since}
        return {key: verdict for key, verdict in self.verdicts.items() if key not in moved}


class MustAsk(Exception):
    """A command would abort calls whose reconcilers have not been asked."""

    def __init__(self, calls: list[CallRecord]) -> None:
        self.calls = calls


class _NotYetStored(Exception):
    """A command needs to look something up, which the commands before it in the same commit may have changed."""


class _NoPast:
    def __getattr__(self, name: str) -> NoReturn:
        raise _NotYetStored


@dataclass(slots=True)
class _Commit:
    """The commands that are to commit together."""

    outcomes: list[tuple[Ticket[Work], Any]] = field(default_factory=list)
    conversations: list[ConversationAggregate] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    size: int = 0

    def admits(self, work: Work) -> bool:
        key = work.context.replay and work.context.replay.key
        fits = work.shares and self.size < _MOST_BYTES and all(answer.key != key for answer in self.answers)
        return fits or not self.outcomes

    def add(self, ticket: Ticket[Work], conversation: ConversationAggregate, result: object) -> None:
        if (answer := ticket.work.context.answer(result, conversation.now)) is not None:
            self.answers.append(answer)
        self.outcomes.append((ticket, result))
        self.conversations.append(conversation)
        self.size += sum(len(e.message or b"") for e in conversation.events if isinstance(e, ev.WithMessage))


class Writer:
    def __init__(self, app: Conversations, database: Database, outages: Outages, cache_bytes: int) -> None:
        self.heads: Cache[Head] = Cache(cache_bytes)
        self.observers: list[Callable[[ConversationAggregate], None]] = []  # each hears of every command that commits
        self.on_conflict: Callable[[], None] = lambda: None
        self.has_reconciler: Callable[[str, str], bool] = lambda tenant, tool: False
        self._app = app
        self._database = database
        self._log = EventLog(database)
        self._outages = outages
        self._batcher = Batcher(self._run)
        self._rules_without_past = app.repository.rules._replace(past=cast("Past", _NoPast()))

    def submit(self, work: Work) -> Any:
        return self._batcher.submit(work.context.stream, work)

    def load(self, stream: str) -> ConversationAggregate:
        """Load a conversation, which may be new. No lease in it has run out for an outage's sake."""
        conversation: ConversationAggregate = self._app.repository.get(stream, or_new=True)
        if (end := lapsed_at(conversation.head, conversation.now)) is not None and self._outages.account(end):
            conversation = self._app.repository.get(stream, or_new=True)
        return conversation

    def _run(self, tickets: list[Ticket[Work]]) -> None:
        stream = tickets[0].work.context.stream
        if (head := self.heads.get(stream)) is not None:
            now = self._database.estimate_now()
            if lapsed_at(head, now) is None:
                self._try(stream, tickets, head, now, cached=True)

        tips: deque[int] = deque(maxlen=_MOST_TRIES_ON_ONE_HEAD)
        lost, deadline = 0, time.monotonic() + _CONTENTION_SECONDS
        while tickets := [ticket for ticket in tickets if not ticket.done]:
            loaded = self.load(stream)
            if self._try(stream, tickets, loaded.head, loaded.now, cached=False):
                continue
            self._check_head(stream, loaded.head)
            tips.append(loaded.head.tip)
            if tips.count(loaded.head.tip) == _MOST_TRIES_ON_ONE_HEAD:  # so no other writer is the cause
                raise CorruptLog(f"A new row of {quoted(stream)} collides with a projection's. Run `turnlog rebuild`.")
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Other writers kept the conversation busy for {_CONTENTION_SECONDS} s. Nothing was stored."
                )
            lost += 1
            time.sleep(_jitter.uniform(0, min(0.05, 0.0005 * lost)))

    def _try(self, stream: str, tickets: list[Ticket[Work]], head: Head, now: int, *, cached: bool) -> bool:
        """Decide and commit as many of the commands as can be. Returns False if the head was out of date.

        Only a commit confirms a head that was cached, or that earlier commands have moved. A refusal on such a head,
        or a result that writes nothing, is left for the next try.
        """
        commit = _Commit()
        for ticket in tickets:
            work, certain = ticket.work, not (cached or commit.outcomes)
            if not commit.admits(work):
                continue
            conversation = self._app.repository.at_head(stream, head, now, work.context.caller.actor)
            if commit.outcomes:
                conversation.rules = self._rules_without_past
            try:
                result, is_new = self._decide(work, conversation, cached=cached)
                if conversation.events or (certain and is_new and work.context.replay and conversation.version):
                    commit.add(ticket, conversation, result)
                    head = head_after(conversation)
                elif certain:
                    ticket.finish(result)
            except Unavailable:
                raise
            except Exception as error:
                if certain:
                    ticket.finish(error=error)
        return not commit.outcomes or self._save(stream, commit, head, cached=cached)

    def _decide(self, work: Work, conversation: ConversationAggregate, *, cached: bool) -> tuple[Any, bool]:
        """Return the command's result, and whether it is new and not an earlier request's."""
        # The key is read after the head, so it is there if the head holds its request's events. With a cached head
        # it is not read: if it is taken, the commit fails.
        if not cached and (first := work.context.first_answer(self._log)) is not None:
            if work.on_replay is not None:
                work.on_replay(conversation, first)
            return first, False
        if conversation.version == 0 and not work.creates:
            raise work.context.unknown()
        conversation.verdicts = work.verdicts_for(conversation.state.calls)
        result = work.act(conversation)
        stale = [e for e in conversation.events if type(e) is ev.ToolCallAborted and e.scope == "stale"]
        unasked = [e for e in stale if e.outcome == "unknown" and e.key not in conversation.verdicts]
        if unasked := [e for e in unasked if self.has_reconciler(work.context.caller.tenant, e.name)]:
            before = conversation.head.state.calls
            raise MustAsk([before.get(e.key) or conversation.state.call(e.key) for e in unasked])
        return result, True

    def _save(self, stream: str, commit: _Commit, head: Head, *, cached: bool) -> bool:
        try:
            self._app.save(*commit.conversations, answers=commit.answers, guessed_time=cached)
        except IntegrityError:
            self.heads.drop(stream)
            self.on_conflict()
            return False
        except Unavailable:
            raise
        except Exception as error:
            # The database has refused what one of them holds. Each now commits alone, so that it fails alone.
            for ticket, _ in commit.outcomes:
                ticket.work.shares = False
            if len(commit.outcomes) == 1:
                commit.outcomes[0][0].finish(error=error)
            return True
        arguments = sum(len(call.arguments or "") for call in head.state.calls.values())
        self.heads.put(stream, head, _HEAD_BYTES + _CALL_BYTES * len(head.state.calls) + arguments)
        for observer in self.observers:
            for conversation in commit.conversations:
                observer(conversation)
        for ticket, result in commit.outcomes:
            ticket.finish(result)
        return True

    def _check_head(self, stream: str, head: Head) -> None:
        """Tell a lost race from a head that lags behind its own log, which no retry would mend."""
        overtaken = self._log.commit_id(stream, head.state.version + 1)
        # The last read rules out an erasure between the other two.
        lags = overtaken is not None and self._log.load(stream)[0].tip == head.tip
        if lags and self._log.commit_id(stream, head.state.version + 1) == overtaken:
            raise CorruptLog(f"The stored state of {quoted(stream)} is missing or behind. Run `turnlog rebuild`.")
