"""Sending a turn's chunks in batches, so that publishing one does not wait for the database.

A chunk that passes a limit is still refused by its own `publish`. An embedded store's limits are at hand. Those of a
server, or of a proxy before it, are not. So a chunk that is larger in any way than all that the server has taken is
sent at once, which soon becomes rare.
"""

from __future__ import annotations

import logging
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from turnlog.client.embedded import Embedded
from turnlog.domain import jsonio
from turnlog.domain.errors import LimitExceeded, TurnlogError, Unavailable
from turnlog.domain.limits import MOST_DEPTH
from turnlog.services.operations import streams
from turnlog.services.operations.base import Address, Backend

logger = logging.getLogger("turnlog")

EVERY_SECONDS = 0.04
BATCH_BYTES = 1024 * 1024  # with this much unsent, publishing waits
_SENDING_THREADS = 4


class _Extent(NamedTuple):
    """What a server limits in a request."""

    size: int = 0
    depth: int = 0
    values: int = 0

    @classmethod
    def of(cls, chunks: list[bytes]) -> _Extent:
        level = list(map(jsonio.loads, chunks))
        depth, values = 0, len(level)
        while nested := [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]:
            depth, values = depth + 1, values + sum(len(children) or 1 for children in nested)
            level = [child for children in nested for child in children]
        return cls(sum(map(len, chunks)), depth, values)

    def widened(self, other: _Extent) -> _Extent:
        return _Extent(*map(max, self, other))


class ChunkBuffer:
    """One turn's chunks that have not been stored yet."""

    def __init__(self, backend: Backend, address: Address) -> None:
        self._backend, self._address = backend, address
        self._lock, self._sending = threading.Lock(), threading.Lock()
        self._unsent: list[bytes] = []
        self._size = self._sent = 0
        self._refusal: TurnlogError | None = None
        self._is_cut_off = False  # the last batch met an outage

    @property
    def _is_full(self) -> bool:
        return self._size >= BATCH_BYTES or len(self._unsent) >= streams.MOST_CHUNKS

    def add(self, data: Any) -> None:
        """Take a copy of a chunk. Raises if it passes a limit, or if the stream has been refused."""
        chunk = self._encoded(data)
        if self._is_full:
            self.flush()
        if not self._needs_asking(chunk):
            self._hold(chunk)
            return
        with self._sending, suppress(Unavailable):  # in an outage it waits with the others
            self._hold(chunk)
            self._store_unsent(awaited=chunk)

    def add_without_waiting(self, data: Any) -> bool:
        """Do as `add` does, unless that would wait for the store. Returns whether the chunk was taken."""
        if self._is_full or self._needs_asking(chunk := self._encoded(data)):
            return False
        self._hold(chunk)
        return True

    def flush(self) -> None:
        """Store what is unsent. Raises `Unavailable`, and then keeps it for the next try."""
        with self._sending:
            self._store_unsent()

    def flush_soon(self) -> None:
        try:
            self.flush()
        except Unavailable as error:  # the next chunk, or the turn's next write, tries again
            logger.warning("A turn's chunks could not be stored yet: %s", error.detail)

    def _encoded(self, data: Any) -> bytes:
        if not isinstance(self._backend, Embedded):
            return jsonio.dumps_result(data, MOST_DEPTH)
        self._backend.require_own_process()
        return streams.encode_chunks(self._backend.engine.limits, [data])[0]

    def _needs_asking(self, chunk: bytes) -> bool:
        if isinstance(self._backend, Embedded) or self._is_cut_off:
            return False
        taken = _sender_of(self._backend).taken
        return taken.widened(_Extent.of([chunk])) != taken

    def _hold(self, chunk: bytes) -> None:
        if self._refusal is not None:
            raise self._refusal
        with self._lock:
            self._unsent.append(chunk)
            self._size += len(chunk)
        _sender_of(self._backend).schedule(self)

    def _store_unsent(self, awaited: bytes | None = None) -> None:
        """A limit that refuses the `awaited` chunk is raised here. Any other refusal is raised by each later `add`."""
        count = streams.MOST_CHUNKS
        while batch := self._unsent[:count]:
            try:
                self._store(batch)
            except Unavailable:
                self._is_cut_off = True
                raise
            except LimitExceeded as error:
                if count := len(batch) // 2:  # each of them may be within the limits
                    continue
                count = streams.MOST_CHUNKS
                if batch[0] is awaited:
                    self._drop(batch)
                    raise
                logger.warning("A turn's chunk was refused, and the turn can publish no more: %s", error.detail)
                self._refusal = error
            except TurnlogError as error:
                self._refusal = error
                self._sent += len(batch)  # so that nothing is stored behind the gap
            self._drop(batch)

    def _store(self, batch: list[bytes]) -> None:
        streams.publish(self._backend, self._address, chunks=list(map(jsonio.loads, batch)), after=self._sent)
        self._is_cut_off = False
        self._sent += len(batch)
        if not isinstance(self._backend, Embedded):
            sender = _sender_of(self._backend)
            sender.taken = sender.taken.widened(_Extent.of(batch))  # a race here costs only one more early request

    def _drop(self, batch: list[bytes]) -> None:
        with self._lock:
            del self._unsent[: len(batch)]
            self._size -= sum(map(len, batch))


class _Sender:
    """Flushes a store's buffers at short intervals, on a few threads however many turns are streaming."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.taken = _Extent()  # the most that the server has taken in a request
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
    root = backend.root
    with _senders_lock:
        if root not in _senders or _senders[root].process != os.getpid():  # no thread survives a fork
            _senders[root] = _Sender()
        return _senders[root]
