"""Running commands: decide on a cached head, commit under its guard, and on any doubt load and decide again.

One conversation's commands queue in the process, so they never race each other. Those that wait together are decided
one after the other, and commit as one.
"""

from __future__ import annotations

import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, cast

from eventsourcing.persistence import IntegrityError

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog, Unavailable, quoted
from turnlog.domain.fresh_start import is_fresh_start, was_erased
from turnlog.domain.ports import Past
from turnlog.domain.repair_scopes import asks_a_reconciler
from turnlog.domain.state import Head
from turnlog.domain.tool_calls import CallRecord
from turnlog.services.cache import Cache
from turnlog.services.commit.outages import MOST_LOOKS, STALLING, Outages
from turnlog.services.commit.pending_command import MOST_BYTES, Commit, MustAsk, PendingCommand
from turnlog.services.context import Context
from turnlog.storage.application import Conversations
from turnlog.storage.commit import lapsed_at
from turnlog.storage.database import Database, Write
from turnlog.storage.event_log import EventLog
from turnlog.storage.group_commit import GroupCommit, Ticket
from turnlog.storage.queries.erasure import ErasureQueries

_CONTENTION_SECONDS = 30
_MOST_TRIES_ON_ONE_HEAD = 20
_HEAD_BYTES, _CALL_BYTES = 1200, 1100  # rough weights of the Python objects
_jitter = random.Random()

Tickets = list[Ticket[PendingCommand[Any]]]


class _NotYetStored(Exception):
    """A command needs to look something up, which the commands before it in the same commit may have changed."""


class _NoPast:
    def __getattr__(self, name: str) -> NoReturn:
        raise _NotYetStored


class Writer:
    def __init__(self, app: Conversations, database: Database, outages: Outages, cache_bytes: int) -> None:
        self.heads: Cache[Head] = Cache(cache_bytes)
        self.observers: list[Callable[[ConversationAggregate], None]] = []  # each hears of every command that commits
        self.on_conflict: Callable[[], None] = lambda: None
        self.has_reconciler: Callable[[str, CallRecord], bool] = lambda tenant, call: False
        self._app = app
        self._database = database
        self._log = EventLog(database)
        self._outages = outages
        self._batcher = GroupCommit(self._run)
        self._rules_without_past = app.repository.rules._replace(past=cast("Past", _NoPast()))

    def submit(self, work: PendingCommand[Any]) -> Any:
        return self._batcher.submit(work.context.stream, work)

    def try_together(self, works: Sequence[PendingCommand[Any]]) -> Tickets:
        """Give commands of many conversations one try, in one transaction.

        A command whose ticket is not done, or has an error, has stored nothing, and is to be submitted.
        """
        tickets = [Ticket(work) for work in works]
        by_stream: dict[str, Tickets] = {}
        for ticket in tickets:
            by_stream.setdefault(ticket.work.context.stream, []).append(ticket)
        with self._batcher.leading(by_stream) as streams:
            commits, size = [], 0
            for stream in streams:
                decide = self._decide_on_loaded if self.heads.get(stream) is None else self._decide_on_cache
                with suppress(CorruptLog):  # which is for this conversation's commands alone to hear
                    if size < MOST_BYTES and (commit := decide(stream, by_stream[stream])):
                        commits.append(commit)
                        size += commit.size
            if commits:
                self._save_together(commits)
        return tickets

    def load(self, stream: str) -> ConversationAggregate:
        """Load a conversation, which may be new. No lease in it has run out for an outage's sake."""
        for _ in range(MOST_LOOKS):  # the next outage may come before the conversation is loaded again
            conversation: ConversationAggregate = self._app.repository.get(stream, or_new=True)
            if (end := lapsed_at(conversation.head, conversation.now)) is None or not self._outages.account(end):
                return conversation
        raise Unavailable(STALLING)

    def remember(self, stream: str, head: Head) -> None:
        """Keep a head that a read has loaded, so that a write which follows need not load it again."""
        known = self.heads.get(stream)
        if known is None or known.state.version < head.state.version:
            self._keep(stream, head)
        elif known.tip == head.tip and known.lease_until < head.lease_until:
            self._keep(stream, known._replace(lease_until=head.lease_until))  # only this one has its calls' arguments

    def _run(self, tickets: Tickets) -> None:
        stream = tickets[0].work.context.stream
        if commit := self._decide_on_cache(stream, tickets):
            self._save(commit)
        if len(tickets) > 1 or not tickets[0].done:
            self._run_on_loaded_heads(stream, tickets)

    def _run_on_loaded_heads(self, stream: str, tickets: Tickets) -> None:
        tips: deque[int] = deque(maxlen=_MOST_TRIES_ON_ONE_HEAD)
        lost, deadline = 0, time.monotonic() + _CONTENTION_SECONDS
        while tickets := [ticket for ticket in tickets if not ticket.done]:
            if (commit := self._decide_on_loaded(stream, tickets)) is None or self._save(commit):
                continue
            self._check_head(stream, head := commit.conversations[0].head)
            tips.append(head.tip)
            if tips.count(head.tip) == _MOST_TRIES_ON_ONE_HEAD:  # so no other writer is the cause
                raise CorruptLog(f"A new row of {quoted(stream)} collides with a projection's. Run `turnlog rebuild`.")
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Other writers kept the conversation busy for {_CONTENTION_SECONDS} s. Nothing was stored."
                )
            lost += 1
            time.sleep(_jitter.uniform(0, min(0.05, 0.0005 * lost)))

    def _decide_on_cache(self, stream: str, tickets: Tickets) -> Commit | None:
        head, now = self.heads.get(stream), self._database.estimate_now()
        if head is None or lapsed_at(head, now) is not None:
            return None
        return self._decide_all(Commit(stream, head, cached=True), tickets, now)

    def _decide_on_loaded(self, stream: str, tickets: Tickets) -> Commit | None:
        loaded = self.load(stream)
        return self._decide_all(Commit(stream, loaded.head, cached=False), tickets, loaded.now)

    def _decide_all(self, commit: Commit, tickets: Tickets, now: int) -> Commit | None:
        """Put as many of the commands into the commit as can be. Returns it, unless it stays empty.

        Only a commit confirms a head that was cached, or that earlier commands have moved. A refusal on such a head,
        or a result that writes nothing, is left for the next try.
        """
        for ticket in tickets:
            work, certain = ticket.work, not (commit.cached or commit.outcomes)
            if commit.outcomes and not commit.admits(work):
                continue
            conversation = self._app.repository.at_head(commit.stream, commit.head, now, work.context.caller.actor)
            if commit.outcomes:
                conversation.rules = self._rules_without_past
            try:
                result, is_new = self._decide(work, conversation, cached=commit.cached)
                if conversation.events or (certain and is_new and work.context.replay and conversation.version):
                    commit.add(ticket, conversation, result)
                elif certain:
                    ticket.finish(result)
            except Unavailable:
                raise
            except Exception as error:
                if certain:
                    ticket.finish(error=error)
        return commit if commit.outcomes else None

    def _decide(
        self, work: PendingCommand[Any], conversation: ConversationAggregate, *, cached: bool
    ) -> tuple[Any, bool]:
        """Return the command's result, and whether it is new and not an earlier request's."""
        # The key is read after the head, so it is there if the head holds its request's events. With a cached head,
        # or for a new conversation, it is not read: if it is taken, the commit fails.
        if not cached and conversation.version and (first := work.context.first_answer(self._log)) is not None:
            if work.on_replay is not None:
                work.on_replay(conversation, first)
            work.findings = None  # the first request may have died before it had passed them on
            work.orphaned = ()  # a try on a cached head may have set them, and was not stored
            return first, False
        if not work.creates and conversation.version == 0:
            raise work.context.unknown()
        if work.verdicts:
            conversation.verdicts = work.verdicts_for(conversation.state.calls)
        result = work.act(conversation)
        work.findings, work.orphaned = conversation.findings, conversation.orphaned
        work.has_decision = conversation.has_decision_to_pass_on
        if conversation.head.state.format is None and not conversation.head.is_first:
            self._refuse_an_erased_past(work.context, conversation)
        if ev.ToolCallAborted in map(type, conversation.events):
            self._require_verdicts(work.context.caller.tenant, conversation)
        return result, True

    def _refuse_an_erased_past(self, context: Context, conversation: ConversationAggregate) -> None:
        if conversation.may_bring_a_past or is_fresh_start(conversation.events, conversation.state):
            return
        if ErasureQueries(self._database).was_erased(context.stream):
            raise was_erased(context.conversation_id)

    def _require_verdicts(self, tenant: str, conversation: ConversationAggregate) -> None:
        stale = [
            e for e in conversation.events if type(e) is ev.ToolCallAborted and asks_a_reconciler(e.scope, e.reason)
        ]
        unasked = [e for e in stale if e.outcome == "unknown" and e.key not in conversation.verdicts]
        if unasked := [e for e in unasked if self.has_reconciler(tenant, conversation.state.call(e.key))]:
            before = conversation.head.state.calls
            raise MustAsk([before.get(e.key) or conversation.state.call(e.key) for e in unasked])

    def _save(self, commit: Commit) -> bool:
        """Store a commit, and answer its commands. Returns False if its head was out of date."""
        try:
            self._app.save(*commit.conversations, answers=commit.answers, guessed_time=commit.cached)
        except IntegrityError:
            self._note_conflict(commit)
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
        self._acknowledge(commit)
        return True

    def _save_together(self, commits: list[Commit]) -> None:
        """If the database refuses what one of them holds, none is stored. Each can then fail alone."""
        writes: list[Write] = []
        try:
            for commit in commits:
                self._app.save(
                    *commit.conversations, answers=commit.answers, guessed_time=commit.cached, gathered=writes
                )
            with self._database.transaction() as tx:
                held = [tx.write(write) for write in writes]
        except Unavailable:
            raise
        except Exception:
            return
        for commit, is_stored in zip(commits, held, strict=True):
            if is_stored:
                self._acknowledge(commit)
            else:
                self._note_conflict(commit)

    def _note_conflict(self, commit: Commit) -> None:
        self.heads.drop(commit.stream)
        self.on_conflict()

    def _keep(self, stream: str, head: Head) -> None:
        weight = _HEAD_BYTES
        for call in head.state.calls.values():
            weight += _CALL_BYTES + len(call.arguments or "")
        self.heads.put(stream, head, weight)

    def _acknowledge(self, commit: Commit) -> None:
        self._keep(commit.stream, commit.head)
        for observer in self.observers:
            for conversation in commit.conversations:
                observer(conversation)
        for ticket, result in commit.outcomes:
            ticket.finish(result)

    def _check_head(self, stream: str, head: Head) -> None:
        """Tell a lost race from a head that lags behind its own log, which no retry would mend."""
        overtaken = self._log.commit_id(stream, head.state.version + 1)
        # The last read rules out an erasure between the other two.
        lags = overtaken is not None and self._log.load(stream)[0].tip == head.tip
        if lags and self._log.commit_id(stream, head.state.version + 1) == overtaken:
            raise CorruptLog(f"The stored state of {quoted(stream)} is missing or behind. Run `turnlog rebuild`.")
