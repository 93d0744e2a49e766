"""Giving an integration its history sync, from sync or async code, on a store of either kind."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn
from turnlog.client.async_store import AsyncStore
from turnlog.client.conversation import Conversation, Turn
from turnlog.client.store import Store
from turnlog.client.threads import Threads
from turnlog.domain.commands import OnBusy
from turnlog.domain.errors import ConfigurationError, TurnEnded, TurnlogError
from turnlog.formats.redaction import replacing
from turnlog.history_sync import Codec, HistorySync
from turnlog.history_sync.codec import M
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.store_client import StoreClient
from turnlog.integrations._shared.adoption import (
    Adoption,
    adoption_of,
    hand_over_if_asked,
    is_turn_of,
    require_not_handed_over,
)
from turnlog.integrations._shared.rejections import repair_rejection
from turnlog.services.operations.base import Backend
from turnlog.services.operations.redaction import RedactionReceipt

logger = logging.getLogger("turnlog")

P = ParamSpec("P")
R = TypeVar("R")


class TurnOptions(TypedDict, total=False):
    lease_seconds: float
    on_busy: OnBusy
    wait_seconds: float


class LeasedRun(HistorySync[M], Generic[M]):
    """A history sync that writes as a turn."""

    def __init__(self, turn: Turn, codec: Codec[M]) -> None:
        super().__init__(LogTail(_client(turn)), codec)
        self.turn = turn
        self.streamed: list[str] = []  # the text of the response under way, which is kept if the turn is cancelled
        # Takes what the run itself has redacted out of the framework's state. It gets a function from JSON to JSON.
        self.on_redaction: Callable[[Callable[[Any], Any]], object] = lambda redacted: None
        self.has_turn = False
        self.goes_on = False  # after this turn, which is one of its steps
        self.adoption: Adoption | None = None  # if the turn is a worker's

    def begin(self, chat: Conversation, turn: Turn, adoption: Adoption | None, *, is_step: bool = False) -> None:
        """Begin the run, or carry it over to its next turn."""
        with self.lock:
            # An erased id's successor can reach the same version, but has turns with other ids.
            if self._has_ended_its_turn and turn._began.previous_turn_id == self.turn.id:
                self.tail.follow_turn(_client(turn), turn._began.version)
            else:
                self.tail.client = _client(turn)
                self.tail.refresh()
            self.turn, self.has_turn, self.goes_on, self.adoption = turn, True, is_step, adoption
            if adoption is not None:
                require_not_handed_over(turn)
                adoption.begin(self.recorder)
        _runs[chat._identity] = self

    def replay(self, history: Sequence[M]) -> list[M] | None:
        """Give the history up to the response whose calls a worker's turn is to run, if there is one."""
        with self.lock:
            if self.adoption is None or (step := self.adoption.response(self.recorder)) is None:
                return None
            self.adoption.note_replay()
            return self.up_to(history, step)

    def open(self, history: Sequence[M], *, whole: bool = False) -> Sequence[M]:
        with self.lock:
            if self.adoption is not None and self.adoption.response(self.recorder) is not None:
                return history  # `replay` restores it, and closes no call
            return super().open(history, whole=whole)

    def before_model(self, history: Sequence[M], *, whole: bool = False) -> Sequence[M]:
        with self.lock:
            self._require_caught_up()
            mended = super().before_model(history, whole=whole)
            self.before_request()
            return mended

    def before_request(self) -> None:
        """Call this once all that the run has done is stored."""
        with self.lock:
            self._require_caught_up()
            hand_over_if_asked(self.turn, self.recorder, is_tool=False)

    def claim_key(self, key: str) -> bool:
        with self.lock:
            hand_over_if_asked(self.turn, self.recorder, is_tool=True)
            return super().claim_key(key)

    def _require_caught_up(self) -> None:
        if self.adoption is not None:
            require_not_handed_over(self.turn)
            self.adoption.require_replay(self.recorder)

    def redact(self, chat: Conversation, texts: Sequence[str], replacement: str) -> RedactionReceipt:
        with self.lock:
            receipt = (self.turn if self.has_turn else chat).redact(texts, replacement)
            self.tail.refresh()
            self.recorder.own_redaction = self.tail.version
            self.streamed.clear()
            self.on_redaction(replacing(texts, replacement).payload)
        return receipt

    def end(self, *, failed: bool) -> None:
        with self.lock:
            self.has_turn = False
            if self.streamed or self.turn.cancelled:
                self._keep_what_was_stopped()
            if not failed:
                self.finish()

    def require_own_turn(self) -> None:
        """Raise if the turn was taken away. If the run has ended it itself, that end has shown that it was not."""
        with self.lock:
            if not self._has_ended_its_turn:
                self.tail.refresh()
                self.recorder.check_turn()

    @property
    def _has_ended_its_turn(self) -> bool:
        return self.turn._ended is not None and not self.turn._ended.had_ended

    def repair_rejection(self, error: BaseException, history: Sequence[M]) -> Sequence[M] | None:
        """Set aside what a provider refused, and give the history to send again. None if that would not help."""
        if repair_rejection(self.turn, error) is None:
            return None
        # Even if nothing changed now: a client may have sent again what an earlier run has set aside.
        repaired = self.with_edits(history)
        return None if repaired is history else repaired

    def require_running(self) -> None:
        if self.turn.cancelled:
            self.require_no_removal()
            raise self._stopped()

    def on_stop(self, callback: Callable[[], object]) -> None:
        """Call this, on another thread, after `chat.cancel()`.

        A turn that was reaped or interrupted is not stopped, since its tools may still bring results to keep as late.
        """
        turn = self.turn

        def check() -> None:
            with suppress(TurnlogError, RuntimeError):  # the store or the event loop may have closed meanwhile
                with self.lock:
                    self.tail.refresh()
                    asked = turn.id in self.tail.page.cancelled
                if asked:
                    callback()

        turn.on_cancel(lambda: threading.Thread(target=check, name="turnlog-stop", daemon=True).start())

    @asynccontextmanager
    async def calling_on_stop(self, stop: Callable[[], object]) -> AsyncIterator[None]:
        """Call `stop` on this loop, if the turn is cancelled while the block runs."""
        loop, inside = asyncio.get_running_loop(), True
        self.on_stop(lambda: inside and loop.call_soon_threadsafe(lambda: inside and stop()))
        try:
            yield
        finally:
            inside = False

    @asynccontextmanager
    async def stopping(self) -> AsyncIterator[None]:
        """Cancel the block's task once the turn is cancelled, and raise `TurnEnded` from the block."""
        try:
            async with asyncio.timeout(None) as deadline, self.calling_on_stop(lambda: deadline.reschedule(0)):
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
        if deadline.expired():
            raise self._stopped()

    def _stopped(self) -> TurnEnded:
        return TurnEnded(f"Turn {self.turn.id} was cancelled or has ended, so this run stops. Its outputs are kept.")

    def _keep_what_was_stopped(self) -> None:
        text, self.streamed = "".join(self.streamed), []
        try:
            self.recorder.stop(text)
        except TurnlogError as error:  # it must not mask the run's own
            logger.warning("The partial text of turn %s is not stored: %s", self.turn.id, error.detail)


_runs: WeakValueDictionary[tuple[Backend, str | None, str], LeasedRun[Any]] = WeakValueDictionary()


def run_on(chat: Conversation) -> LeasedRun[Any] | None:
    """The run of this process that last began a turn of a conversation, unless it is known to be over."""
    run = _runs.get(chat._identity)
    return run if run is not None and (run.has_turn or run.goes_on) else None


_threads: WeakKeyDictionary[Backend, Threads] = WeakKeyDictionary()


def threads_of(store: Store | AsyncStore) -> Threads:
    """The threads that run a store's blocking work. Refuses what is no store."""
    if not isinstance(store, Store | AsyncStore):
        raise ConfigurationError(f"Pass what turnlog.connect or turnlog.aconnect gave, not a {type(store).__name__}.")
    if isinstance(store, AsyncStore):
        return store._threads
    root = store._own_backend.root
    return _threads.get(root) or _threads.setdefault(root, Threads())


async def off_loop(store: Store | AsyncStore, work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Run blocking work to its end, even if the task is cancelled meanwhile."""
    return await threads_of(store).run(lambda: work(*args, **kwargs))


def conversation(store: Store | AsyncStore, id: str) -> Conversation:
    threads_of(store)
    return (store._sync if isinstance(store, AsyncStore) else store).conversation(id)


def unleased(store: Store | AsyncStore, id: str, codec: Codec[M]) -> HistorySync[M]:
    """Make a history sync with no turn, for a session that is used outside a run."""
    return HistorySync(LogTail(_client(conversation(store, id))), codec)


@contextmanager
def holding(
    store: Store | AsyncStore,
    id: str,
    codec: Codec[M],
    options: TurnOptions,
    run: LeasedRun[M] | None = None,
    *,
    is_step: bool = False,
    handled: AsyncTurn | None = None,
) -> Iterator[LeasedRun[M]]:
    """Hold the conversation's lease around a run, or around the next step of an earlier `run`.

    If the `handled` turn is this conversation's, the run writes under that one, and leaves its end to the worker.
    """
    chat, adoption = conversation(store, id), None
    with ExitStack() as stack:
        if handled is not None and is_turn_of(handled, chat):
            turn, adoption = handled._sync, adoption_of(handled._sync)
            stack.enter_context(adoption.one_run())
        else:
            turn = stack.enter_context(chat._turn(claims=True, is_step=is_step, **options))
        run = run or LeasedRun(turn, codec)
        run.begin(chat, turn, adoption, is_step=is_step)
        try:
            yield run
        except BaseException:
            run.end(failed=True)
            raise
        run.end(failed=False)


@asynccontextmanager
async def aholding(
    store: Store | AsyncStore, id: str, codec: Codec[M], options: TurnOptions, handled: AsyncTurn | None = None
) -> AsyncIterator[LeasedRun[M]]:
    chat = conversation(store, id)
    async with AsyncExitStack() as stack:
        if handled is not None and await off_loop(store, is_turn_of, handled, chat):
            run, adoption = LeasedRun(handled._sync, codec), adoption_of(handled._sync)
            stack.enter_context(adoption.one_run())
            await off_loop(store, run.begin, chat, run.turn, adoption)
        else:
            own = AsyncConversation(chat, threads_of(store)).turn(claims=True, **options)
            run = LeasedRun((await stack.enter_async_context(own))._sync, codec)
            run.begin(chat, run.turn, None)
        try:
            yield run
        except BaseException:
            await off_loop(store, run.end, failed=True)
            raise
        await off_loop(store, run.end, failed=False)


def _client(writer: Conversation | Turn) -> StoreClient:
    return StoreClient(writer._backend, writer._conversation_id, writer._turn_id)
