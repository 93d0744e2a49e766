"""Keeping the views that were read whole, so that the next reader of a whole conversation reads only what is new.

An embedded store has them forget a conversation that any process erases or redacts. A remote store would never hear
of that, so it keeps none.
"""

from __future__ import annotations

import threading
from weakref import WeakKeyDictionary

from turnlog.history_sync.log_tail import FIRST_READ, LogTail
from turnlog.history_sync.store_client import StoreClient
from turnlog.services.cache import Cache
from turnlog.services.context import Context
from turnlog.services.engine import Engine

_BYTES = 64 * 1024 * 1024
_lock = threading.Lock()
_caches: WeakKeyDictionary[Engine, Cache[LogTail]] = WeakKeyDictionary()


def borrow(client: StoreClient) -> LogTail | None:
    """Take a conversation's tail out of the cache. Whoever comes meanwhile starts one of their own."""
    if client.engine is None:
        return None
    with _lock:
        cache = _cache(client.engine)
        tail = cache.get(_stream(client))
        cache.drop(_stream(client))
    if tail is not None:
        tail.client = client
    return tail


def give_back(tail: LogTail) -> bool:
    """Say whether the cache took the tail. Then it must not be used any more."""
    client = tail.client
    if client.engine is None or not tail.is_whole or tail.version <= FIRST_READ:
        return False
    tail.catch_up()  # it may have been erased or redacted while it was out
    del tail.client  # which would keep the store alive
    with _lock:
        _cache(client.engine).put(_stream(client), tail, 2 * tail.size)
    return True


def _cache(engine: Engine) -> Cache[LogTail]:
    if engine not in _caches:
        _caches[engine] = Cache(_BYTES)
        engine.forgetters.append(_caches[engine].drop)
    return _caches[engine]


def _stream(client: StoreClient) -> str:
    return Context(client.backend.caller, client.conversation_id).stream  # type: ignore[attr-defined]
