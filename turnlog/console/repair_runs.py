"""A confirmed repair. It runs on a thread of the server that took the form, and goes on if the page is closed.

Its progress is kept as the answer in the form's idempotency record. So any replica can show it, a second copy of the
form starts nothing, and the reaper drops it with the other records.
"""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Literal, NamedTuple

from pydantic import BaseModel

from turnlog.console.queries.effects import RepairEffect, effect_of
from turnlog.domain import repair_scopes
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import NotFound, TurnlogError, Unavailable, UnknownConversation
from turnlog.domain.times import SECOND
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.storage.commit import Answer
from turnlog.storage.database import stream_id
from turnlog.storage.queries.console import ConsoleQueries, StaleAsOf
from turnlog.storage.queries.erasure import AnswerQueries

logger = logging.getLogger("turnlog.repair")

WAIT_SECONDS = 1.0  # a form's answer waits this long for its run, so that a small one is shown finished
SILENT_AFTER = 45 * SECOND  # a run that is alive reports sooner, unless its database takes no writes
MOST_NAMED = 500  # of the conversations that failed, and of those that were skipped
_WIDTH = 8  # conversations at once, since each may wait for a reconciler
_LAST_SAVE_TRIES = 20
_FINGERPRINT = b"console repair"
_free_slots = threading.BoundedSemaphore(16)  # for runs in this process

Closing = Literal["unknown", "not_run", "reconciled"]


class Previewed(NamedTuple):
    conversation_id: str
    stale: int  # calls and turns


class Setbacks(BaseModel):
    count: int = 0
    causes: dict[str, str] = {}  # by conversation

    def add(self, conversation_id: str, cause: str) -> None:
        self.count += 1
        if len(self.causes) < MOST_NAMED:
            self.causes[conversation_id] = cause


class RepairProgress(BaseModel):
    actor: str
    conversation_id: str | None
    conversations: int  # in the preview
    calls: int  # in the preview

    visited: int = 0
    closed: dict[str, Counter[Closing]] = {}  # by tool
    turns: int = 0
    failed: Setbacks = Setbacks()
    skipped: Setbacks = Setbacks()
    finished: bool = False
    stopped_by: str | None = None  # the cause, if it finished early
    updated_at: int = 0

    @property
    def totals(self) -> Counter[Closing]:
        return sum(self.closed.values(), Counter())


def repair_as_of(conversation: ConversationAggregate, as_of: StaleAsOf) -> None:
    """Close what is stale now and was so at that moment. A claim or a heartbeat since then spares a call."""
    dead, aborts = repair_scopes.stale(conversation.situation._replace(now=as_of.now), as_of.age)
    seen = {abort.call.key for abort in aborts if abort.call.since <= as_of.now}
    turn = conversation.state.turn
    spared_turn = turn.id if turn is not None and dead is None else None
    conversation.repair_stale(older_than=as_of.age, caller=spared_turn, spare=conversation.state.calls.keys() - seen)


def read_progress(engine: Engine, tenant: str, run_id: str) -> RepairProgress:
    found = engine.log.answer(stream_id(tenant, ""), run_id)
    if found is None or found[0] != _FINGERPRINT:
        raise NotFound("There is no record of this repair. It has expired, or the address is not whole.")
    return RepairProgress.model_validate_json(found[1])


class RepairRun:
    def __init__(self, engine: Engine, caller: Caller, id: str, as_of: StaleAsOf, progress: RepairProgress) -> None:
        self._engine = engine
        self._caller = caller
        self._id = id
        self._as_of = as_of
        self._progress = progress
        self._stream = stream_id(caller.tenant, "")

    def start(self, backlog: Iterator[Previewed]) -> None:
        if not _free_slots.acquire(blocking=False):
            raise Unavailable("This server is busy with other repairs, so this one was not started. Send it again.")
        thread = threading.Thread(target=self._run, args=[backlog], name="turnlog-repair", daemon=True)
        try:
            record = Answer(self._id, _FINGERPRINT, self._engine.database.now(), self._report())
            if AnswerQueries(self._engine.database).keep(self._stream, record):
                thread.start()
                thread.join(WAIT_SECONDS)
        except Unavailable as error:
            raise Unavailable(f"The repair was not started, and nothing was closed. {error.detail}") from None
        finally:
            if thread.ident is None:
                _free_slots.release()

    def _run(self, backlog: Iterator[Previewed]) -> None:
        try:
            with ThreadPoolExecutor(_WIDTH, thread_name_prefix="turnlog-repair") as pool:
                while batch := list(islice(backlog, _WIDTH)):
                    for previewed, result in zip(batch, pool.map(self._repair, batch), strict=True):
                        self._count(previewed, result)
                    self._save()  # where the database takes no writes, this ends the run after one batch
        except Exception as error:
            self._progress.stopped_by = _cause(error)
            logger.error("A repair from the console stopped: %s", self._progress.stopped_by)
        finally:
            self._finish()
            _free_slots.release()

    def _repair(self, previewed: Previewed) -> RepairEffect | Exception:
        def act(conversation: ConversationAggregate) -> RepairEffect:
            repair_as_of(conversation, self._as_of)
            return effect_of(conversation)

        try:
            return self._engine.decide(Context(self._caller, previewed.conversation_id), act)
        except Exception as error:
            return error

    def _count(self, previewed: Previewed, result: RepairEffect | Exception) -> None:
        progress, id = self._progress, previewed.conversation_id
        progress.visited += 1
        if isinstance(result, UnknownConversation):
            progress.skipped.add(id, "It was erased.")
        elif isinstance(result, Exception):
            progress.failed.add(id, _cause(result))
            logger.error("Could not repair conversation %r of tenant %s: %s", id, self._caller.tenant, _cause(result))
        else:
            for call in result.aborted + result.reconciled:
                progress.closed.setdefault(call.name, Counter())[call.outcome or "reconciled"] += 1
            progress.turns += result.ended_turn is not None
            if (left := previewed.stale - len(result.names)) > 0:
                some = f"{left} of the {previewed.stale} calls and turns in the preview had changed since."
                progress.skipped.add(id, some if result.names else "It had changed since the preview.")

    def _finish(self) -> None:
        self._progress.finished = True
        for _ in range(_LAST_SAVE_TRIES):
            try:
                self._save()
            except Unavailable:
                time.sleep(1)
            except TurnlogError:  # the server is shutting down
                break
            else:
                return
        logger.error("The end of a repair from the console could not be put on record.")

    def _save(self) -> None:
        ConsoleQueries(self._engine.database).update_answer(self._stream, self._id, self._report())

    def _report(self) -> bytes:
        self._progress.updated_at = self._engine.database.estimate_now()
        return self._progress.model_dump_json().encode()


def _cause(error: Exception) -> str:
    """Another exception's own words might hold a message's text."""
    return error.detail if isinstance(error, TurnlogError) else type(error).__name__
