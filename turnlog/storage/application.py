"""The eventsourcing application: its repository loads conversations, and `save` commits them."""

from __future__ import annotations

import random
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from eventsourcing.application import AggregateNotFoundError, Application, Repository
from eventsourcing.persistence import EventStore, InfrastructureFactory, IntegrityError, Recording
from eventsourcing.popo import POPOFactory
from eventsourcing.utils import Environment, EnvType, strtobool

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import ConfigurationError
from turnlog.domain.ports import Rules
from turnlog.domain.state import Head, State
from turnlog.storage.codec import EventMapper
from turnlog.storage.commit import Answer, commit_in, plan_write
from turnlog.storage.connect import open_prepared
from turnlog.storage.database import Database, DuplicateRow, Transaction, Write
from turnlog.storage.encryption.master_keys import KEY_DB_VARIABLE, KEYS_VARIABLE
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.families import Families, Member
from turnlog.storage.queries.holds import Holds, on_hold
from turnlog.storage.recorder import Recorder
from turnlog.storage.rules import rules_for

STALE_AFTER_SECONDS = 600.0
_entropy = random.Random()  # not the shared generator, which a host may seed


class ConversationRepository(Repository[str]):
    """A conversation's head row is its snapshot. Every commit writes it, so no event has to be replayed."""

    def __init__(self, event_store: EventStore[str], database: Database, rules: Rules) -> None:
        super().__init__(event_store)
        self._database = database
        self._log = EventLog(database)
        self.rules = rules

    def get(self, aggregate_id: str, *, version: int | None = None, **options: Any) -> Any:
        """Load the conversation `"tenant/id"`, as it is now or as it was at a version."""
        if version is not None or "projector_func" in options:
            return super().get(aggregate_id, version=version, **{"projector_func": self._replay, **options})
        head, now = self._log.load(aggregate_id)
        self._database.note_time(now)
        if head.state.version == 0 and not options.get("or_new"):
            raise AggregateNotFoundError(f"There is no conversation {aggregate_id!r}. An id is 'tenant/conversation'.")
        return self.at_head(aggregate_id, head, now)

    def at_head(self, aggregate_id: str, head: Head, now: int, actor: str = "app") -> ConversationAggregate:
        # With the time in it, it differs even between copies of one process, as a fork or a VM snapshot makes.
        nonce = (_entropy.getrandbits(62) ^ time.perf_counter_ns()) + 1
        return ConversationAggregate(aggregate_id, head, self.rules, now, actor, nonce)

    def _replay(self, _: object, events: Iterable[ev.DomainEvent]) -> ConversationAggregate | None:
        if not (events := list(events)):
            return None
        # Its head has no tip, so the guard refuses to save anything on top of the past.
        return self.at_head(events[0].originator_id, Head(State.replay(events)), events[-1].at)


class Conversations(Application[str]):
    """All conversations of a database, as an eventsourcing application.

    `TURNLOG_DB` in `env`, or in the process's environment, names the database. `TURNLOG_DB_SCHEMA`,
    `TURNLOG_NO_MIGRATE` and the variables for encryption apply too. The library's own settings, such as
    `PERSISTENCE_MODULE`, do not.
    """

    log_section_size = 1000
    repository: ConversationRepository

    def __init__(
        self,
        env: EnvType | None = None,
        *,
        _database: Database | None = None,
        _stale_after: float = STALE_AFTER_SECONDS,
    ) -> None:
        self._database = _database or _open(self.construct_env(self.name, env))
        self._rules = rules_for(EventLog(self._database), _stale_after)
        super().__init__(env)

    def save(
        self,
        *objs: Any,
        answers: Sequence[Answer] = (),
        guessed_time: bool = False,
        gathered: list[Write] | None = None,
        **kwargs: Any,
    ) -> list[Recording[str]]:
        """Commit one conversation's pending events. Raises `IntegrityError` if its head was out of date."""
        write, events, relied_on, leaving = plan_write(objs, answers, guessed_time=guessed_time), [], [], []
        # The library would sort its arguments by runtime protocol checks, which cost a tenth of an append.
        for conversation in objs:
            events += conversation.collect_events()
            if conversation.relies_on:
                relied_on.append(conversation.relies_on)
            if conversation.breaks_a_tie:
                leaving.append(Member.of(conversation.id, conversation.head.state))
        recordings = self.events.put(events, write=write, gathered=[] if relied_on or leaving else gathered)
        if relied_on or leaving:
            self._commit_beside(relied_on, leaving, write)
        self.notify(events)
        return recordings

    def _commit_beside(self, others: list[tuple[str, Head]], leaving: list[Member], write: Write) -> None:
        """Commit a change of links. A removal or a hold in the other conversation comes after it, or fails it."""
        with suppress(DuplicateRow), self._database.transaction() as tx:
            if all(Families(tx).is_unedited(*other) for other in others) and tx.write(write):
                for member in leaving:  # only now, since the write has locked it
                    if (held := Holds(tx).from_others(member)) is not None:
                        raise on_hold(member.id, held, "It cannot be taken out from under it, so nothing was changed.")
                return
        raise IntegrityError

    def held(self, tx: Transaction, stream: str, actor: str) -> ConversationAggregate:
        """Load a conversation whose head the transaction has locked."""
        log = EventLog(tx)
        conversation = self.repository.at_head(stream, *log.load(stream), actor)
        conversation.rules = conversation.rules._replace(past=log)
        return conversation

    def save_held(self, tx: Transaction, conversation: ConversationAggregate) -> None:
        if conversation.events:
            commit_in(tx, conversation, outbox=self._database.has_outbox)

    def close(self) -> None:
        super().close()
        self._database.close()

    def __del__(self) -> None:
        pass  # the library would close the database here, which may wait for threads that are gone at exit

    def construct_factory(self, env: Environment) -> InfrastructureFactory[Any]:
        return POPOFactory(Environment(self.name, {}))  # it only makes the event store; the rest is ours

    def construct_mapper(self) -> EventMapper:
        return EventMapper()

    def construct_recorder(self) -> Recorder:
        return Recorder(self._database)

    def construct_repository(self) -> ConversationRepository:
        return ConversationRepository(self.events, self._database, self._rules)


def _open(env: Environment) -> Database:
    if not (url := env.get("TURNLOG_DB")):
        raise ConfigurationError("Set TURNLOG_DB in the application's env, for example to sqlite:///turnlog.db.")
    migrate = not strtobool(env.get("TURNLOG_NO_MIGRATE") or "no")
    keys: dict[str, Any] = {
        "encryption_keys": env.get(KEYS_VARIABLE) or None,
        "key_db": env.get(KEY_DB_VARIABLE) or None,
    }
    return open_prepared(url, schema=env.get("TURNLOG_DB_SCHEMA") or None, migrate=migrate, **keys)
