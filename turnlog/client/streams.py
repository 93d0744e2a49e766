"""Sending a turn's chunks in batches, so that publishing one does not wait for the database."""

from __future__ import annotations

import logging
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import TurnlogError, Unavailable
from turnlog.domain.limits import MOST_DEPTH
from turnlog.services.operations import streams
from turnlog.services.operations.base import Address, Backend

logger = logging.getLogger("turnlog")

EVERY_SECONDS = 0.04
BATCH_BYTES = 1024 * 1024  # with this much unsent, publishing waits
_SENDING_THREADS = 4


class ChunkBuffer:
    """One turn's chunks that have not been stored yet."""

    def __init__(self, backend: Backend, address: Address) -> None:
        self._backend, self._address = backend, address
        self._lock, self._sending = threading.Lock(), threading.Lock()
        self._unsent: list[bytes] = []
        self._size = self._sent = 0
        self._refusal: TurnlogError | None = None

    @property
    def is_full(self) -> bool:
        return self._size >= BATCH_BYTES or len(self._unsent) >= streams.MOST_CHUNKS

    def add(self, data: Any) -> None:
        """Take a copy of a chunk. It waits only while the buffer is full, and raises what refused an earlier one."""
        chunk = jsonio.dumps_result(data, MOST_DEPTH)
        if self.is_full:
            self.flush()
        if self._refusal is not None:
            raise self._refusal
        with self._lock:
            self._unsent.append(chunk)
            self._size += len(chunk)
        _sender_of(self._backend).schedule(self)

    def flush(self) -> None:
        """Store what is unsent. Raises `Unavailable`, and then keeps it for the next try."""
        with self._sending:
            while batch := self._unsent[: streams.MOST_CHUNKS]:
                try:
                    streams.publish(
                        self._backend, self._address, chunks=list(map(jsonio.loads, batch)), after=self._sent
                    )
                except Unavailable:
                    raise
                except TurnlogError as error:
                    self._refusal = error
                with self._lock:
                    del self._unsent[: len(batch)]
                    self._size -= sum(map(len, batch))
                self._sent += len(batch)

    def flush_soon(self) -> None:
        try:
            self.flush()
        except Unavailable as error:  # the next chunk, or the turn's next write, tries again
            logger.warning("A turn's chunks could not be stored yet: %s", error.detail)


class _Sender:
    """Flushes a store's buffers at short intervals, on a few threads however many turns are streaming."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._due: set[ChunkBuffer] = set()
        self._busy: set[ChunkBuffer] = set()
        self._threads = ThreadPoolExecutor(_SENDING_THREADS, thread_name_prefix="turnlog-chunks")

    def schedule(self, buffer: ChunkBuffer) -> None:
        with self._lock:
            if not self._due:
                self._set_timer()
            self._due.add(buffer)

    def _set_timer(self) -> None:
        timer = threading.Timer(EVERY_SECONDS, self._send)
        timer.daemon = True
        timer.start()

    def _send(self) -> None:
        with self._lock:
            ready, self._due = self._due - self._busy, self._due & self._busy
            self._busy |= ready
            if self._due:
                self._set_timer()
        for buffer in ready:
            try:
                self._threads.submit(self._flush, buffer)
            except RuntimeError:  # the main thread has returned, and Python starts no more work in a pool
                self._flush(buffer)

    def _flush(self, buffer: ChunkBuffer) -> None:
        try:
            buffer.flush_soon()
        finally:
            with self._lock:
                self._busy.discard(buffer)


_senders: weakref.WeakKeyDictionary[Backend, _Sender] = weakref.WeakKeyDictionary()
_senders_lock = threading.Lock()


def _sender_of(backend: Backend) -> _Sender:
    with _senders_lock:
        if backend not in _senders:
            _senders[backend] = _Sender()
        return _senders[backend]
