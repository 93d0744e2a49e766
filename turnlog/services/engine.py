"""One process's store: the database, the application, the caches, and the way in which a command is run."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import ConfigurationError, TurnlogError, UnknownConversation
from turnlog.domain.limits import Limits
from turnlog.domain.state import Head
from turnlog.services.commit.outages import Outages
from turnlog.services.commit.pending_command import MustAsk, PendingCommand
from turnlog.services.commit.writer import Writer
from turnlog.services.context import Caller, Context
from turnlog.services.reads.transcripts import Transcripts
from turnlog.services.repair.forks import tell_forks
from turnlog.services.repair.reconcilers.registry import Reconcilers
from turnlog.services.sub_agents import pass_decision_on, stop_orphans
from turnlog.storage.application import STALE_AFTER_SECONDS, Conversations
from turnlog.storage.connect import open_prepared
from turnlog.storage.database import Clock, Database
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.erasure import AnswerQueries

logger = logging.getLogger("turnlog")

R = TypeVar("R")
CACHE_BYTES = 96 * 1024 * 1024


class Engine:
    """Any number of threads may share an engine, and any number of processes its database."""

    def __init__(
        self,
        database: Database,
        *,
        stale_after: float = STALE_AFTER_SECONDS,
        limits: Limits | None = None,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        self.database = database
        self.limits = limits or Limits()
        self.app = Conversations(_database=database, _stale_after=stale_after)
        self.rules = self.app.repository.rules
        self.log = EventLog(database)
        self.outages = Outages(database, self.rules.stale_after)
        self.writer = Writer(self.app, database, self.outages, cache_bytes // 4)
        self.observers = self.writer.observers
        self.transcripts = Transcripts(database, cache_bytes - cache_bytes // 4)
        self.reconcilers = Reconcilers(database, self.rules, self.limits)
        self.writer.has_reconciler = self.reconcilers.knows

    def decide(
        self,
        context: Context,
        act: Callable[[ConversationAggregate], R],
        *,
        creates: bool = False,
        shares: bool = False,
        dry_run: bool = False,
        on_replay: Callable[[ConversationAggregate, R], None] | None = None,
    ) -> R:
        """Commit the events that `act` emits, and return its result. `PendingCommand` explains the options."""
        if dry_run:
            conversation = self.writer.load(context.stream)
            conversation.actor = context.caller.actor
            if conversation.version == 0 and not creates:
                raise self.unknown(context)
            return act(conversation)
        return self.run(PendingCommand(context, act, creates, shares, on_replay))

    def run(self, work: PendingCommand[R]) -> R:
        """Commit a command, and ask the reconcilers first if it would abort their tools' calls."""
        while True:
            try:
                result: R = self.writer.submit(work)
            except MustAsk as need:
                answers = self.reconcilers.ask(work.context.stream, need.calls)
                work.verdicts = {**work.verdicts, **{call.key: answers.get(call.key) for call in need.calls}}
                work.asked_about += tuple(need.calls)
            else:
                return self.finish(work, result)

    def finish(self, work: PendingCommand[R], result: R) -> R:
        """Do what follows a command's commit."""
        if not work.reaches_others:
            return result
        try:
            stop_orphans(self, work.context, work.orphaned)
            if work.has_decision:
                pass_decision_on(self, work.context)
            if work.has_findings:
                tell_forks(self, work.context, work.findings)
        except TurnlogError as error:
            if work.awaits_forks:
                raise
            logger.warning("The relatives of %r are not up to date: %s", work.context.conversation_id, error.detail)
        return result

    def head(self, context: Context) -> Head:
        """Load the conversation's head for a read."""
        return self.admit(context, self.log.load(context.stream)[0])

    def admit(self, context: Context, head: Head) -> Head:
        """Refuse a read of an unknown conversation. Any other's head is kept for a write that follows."""
        if head.state.version == 0:
            raise self.unknown(context)
        self.writer.remember(context.stream, head)
        return head

    def once(self, context: Context, act: Callable[[], R]) -> R:
        """Give a repeated request the first answer, where the work is not one conversation's commit."""
        context = context._replace(conversation_id="")
        if (first := context.first_answer(self.log)) is not None:
            return cast("R", first)
        result = act()
        answer = context.answer(result, self.database.now())
        if answer is None or AnswerQueries(self.database).keep(context.stream, answer):
            return result
        return cast("R", context.first_answer(self.log))

    def unknown(self, context: Context) -> UnknownConversation:
        self.forget(context.stream)
        return context.unknown()

    def forget(self, stream: str) -> None:
        """Drop what this process holds of a conversation."""
        self.writer.heads.drop(stream)
        self.transcripts.forget(stream)
        self.database.forget(stream)

    def note_commit(self, conversation: ConversationAggregate) -> None:
        """Tell the caches, the observers and any relatives of a commit that did not pass through the writer."""
        self.forget(conversation.id)
        for observer in self.observers if conversation.events else ():
            observer(conversation)
        tenant, _, id = conversation.id.partition("/")
        stop_orphans(self, context := Context(Caller(tenant, conversation.actor, "admin"), id), conversation.orphaned)
        if conversation.has_decision_to_pass_on:
            pass_decision_on(self, context)

    def close(self) -> None:
        self.transcripts.saver.close()
        self.app.close()


def open_engine(
    url: str,
    *,
    schema: str | None = None,
    migrate: bool = True,
    pool_size: int = 10,
    stale_after: float = STALE_AFTER_SECONDS,
    limits: Limits | None = None,
    cache_bytes: int = CACHE_BYTES,
    clock: Clock | None = None,
    **database_options: Any,
) -> Engine:
    for usable, need in (
        (isinstance(stale_after, int | float) and 0 <= stale_after < 1e10, "stale_after must be a number, 0 or more"),
        (isinstance(pool_size, int) and pool_size >= 1, "pool_size must be a whole number, 1 or more"),
        (isinstance(cache_bytes, int | float) and cache_bytes >= 0, "cache_bytes must be a number, 0 or more"),
        (limits is None or isinstance(limits, Limits), "limits must be a turnlog.Limits"),
        (clock is None or callable(clock), "clock must be a function that gives seconds since 1970"),
        (schema is None or isinstance(schema, str), "schema must be text"),
    ):
        if not usable:
            raise ConfigurationError(f"{need}.")
    database = open_prepared(url, migrate=migrate, schema=schema, pool_size=pool_size, clock=clock, **database_options)
    return Engine(database, stale_after=stale_after, limits=limits, cache_bytes=cache_bytes)
