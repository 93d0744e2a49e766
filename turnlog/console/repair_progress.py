"""The progress of a confirmed repair. Its sweep runs on a thread of the server that took the form.

The progress is kept as the answer in the form's idempotency record. So any replica can show it, a second copy of the
form starts nothing, and the reaper drops it with the other records.
"""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

from pydantic import BaseModel

from turnlog.console.queries.effects import effect_of
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import NotFound, TurnlogError, Unavailable, UnknownConversation, cause_of
from turnlog.domain.times import SECOND
from turnlog.domain.tool_calls import Known
from turnlog.services.engine import Engine
from turnlog.services.repair.sweep import Sweep
from turnlog.storage.commit import Answer
from turnlog.storage.database import stream_id
from turnlog.storage.queries.erasure import AnswerQueries

logger = logging.getLogger("turnlog.repair")

WAIT_SECONDS = 1.0  # a form's answer waits this long for its run, so that a small one is shown finished
SILENT_AFTER = 45 * SECOND  # a run that is alive reports sooner, unless its database takes no writes
MOST_NAMED = 500  # of the conversations that failed, and of those that were skipped
_SAVE_EVERY = 8  # conversations
_LAST_SAVE_TRIES = 20
_FINGERPRINT = b"console repair"
_free_slots = threading.BoundedSemaphore(16)  # for runs in this process

Closing = Known | Literal["reconciled"]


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
    started_at: int = 0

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

    def count(self, previewed: Previewed, outcome: ConversationAggregate | Exception) -> None:
        id = previewed.conversation_id
        self.visited += 1
        if isinstance(outcome, UnknownConversation):
            self.skipped.add(id, "It was erased.")
        elif isinstance(outcome, Exception):
            self.failed.add(id, cause_of(outcome))
        else:
            effect = effect_of(outcome)
            for call in effect.aborted + effect.reconciled:
                self.closed.setdefault(call.name, Counter())[call.known or "reconciled"] += 1
            self.turns += effect.ended_turn is not None
            if (left := previewed.stale - len(effect.names)) > 0:
                some = f"{left} of the {previewed.stale} calls and turns in the preview had changed since."
                self.skipped.add(id, some if effect.names else "It had changed since the preview.")


def read_progress(engine: Engine, tenant: str, run_id: str) -> RepairProgress:
    found = engine.log.answer(stream_id(tenant, ""), run_id)
    if found is None or found[0] != _FINGERPRINT:
        raise NotFound("There is no record of this repair. It has expired, or the address is not whole.")
    return RepairProgress.model_validate_json(found[1])


class ProgressRecord:
    """Keeps a sweep's progress where any replica can read it."""

    def __init__(self, engine: Engine, tenant: str, id: str, progress: RepairProgress) -> None:
        self._engine, self._tenant, self._id, self._progress = engine, tenant, id, progress
        self._stream = stream_id(tenant, "")
        self._under_way: dict[str, Previewed] = {}
        self._lock = threading.Lock()

    def start(self, sweep: Sweep, backlog: Iterator[Previewed]) -> None:
        """Run the sweep in the background, unless this form has started one before."""
        if not _free_slots.acquire(blocking=False):
            raise Unavailable("This server is busy with other repairs, so this one was not started. Send it again.")
        thread = threading.Thread(target=self._run, args=[sweep, backlog], name="turnlog-repair", daemon=True)
        try:
            if AnswerQueries(self._engine.database).keep(self._stream, self._record()):
                thread.start()
                thread.join(WAIT_SECONDS)
        except Unavailable as error:
            raise Unavailable(f"The repair was not started, and nothing was closed. {error.detail}") from None
        finally:
            if thread.ident is None:
                _free_slots.release()

    def note(self, conversation_id: str, outcome: ConversationAggregate | Exception) -> None:
        with self._lock:
            self._progress.count(self._under_way.pop(conversation_id), outcome)
            # Others may wait long for a reconciler. And after a failure, this shows whether any write is taken.
            if self._under_way or isinstance(outcome, Exception) or self._progress.visited % _SAVE_EVERY == 0:
                try:
                    self._save()
                except TurnlogError as error:
                    self._stop(error)

    def _stop(self, error: Exception) -> None:
        self._progress.stopped_by = cause_of(error)
        logger.error("A repair from the console stopped: %s", self._progress.stopped_by)

    def _run(self, sweep: Sweep, backlog: Iterator[Previewed]) -> None:
        def conversations() -> Iterator[tuple[str, str]]:
            for previewed in takewhile(lambda _: self._progress.stopped_by is None, backlog):
                self._under_way[previewed.conversation_id] = previewed
                yield self._tenant, previewed.conversation_id

        try:
            sweep.run_on(conversations())
        except Exception as error:
            self._stop(error)
        finally:
            self._finish()
            _free_slots.release()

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
        AnswerQueries(self._engine.database).renew(self._stream, self._record())

    def _record(self) -> Answer:
        return Answer(self._id, _FINGERPRINT, self._engine.database.now(), self._report())

    def _report(self) -> bytes:
        self._progress.updated_at = self._engine.database.estimate_now()
        return self._progress.model_dump_json().encode()
