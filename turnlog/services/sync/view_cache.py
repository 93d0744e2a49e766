"""Keeping the views that were read whole, so that the next reader of a whole conversation reads only what is new.

An embedded store has them forget a conversation that any process erases or redacts. A remote store would never hear
of that, so it keeps none.
"""

from __future__ import annotations

import threading
from weakref import WeakKeyDictionary

from turnlog.services.cache import Cache
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.sync.link import Link
from turnlog.services.sync.view import FIRST_READ, View

_BYTES = 64 * 1024 * 1024
_lock = threading.Lock()
_caches: WeakKeyDictionary[Engine, Cache[View]] = WeakKeyDictionary()


def borrow(link: Link) -> View | None:
    """Take a conversation's view out of the cache. Whoever comes meanwhile starts one of their own."""
    if link.engine is None:
        return None
    with _lock:
        cache = _cache(link.engine)
        view = cache.get(_stream(link))
        cache.drop(_stream(link))
    if view is not None:
        view.link = link
    return view


def give_back(view: View) -> bool:
    """Say whether the cache took the view. Then it must not be used any more."""
    link = view.link
    if link.engine is None or not view.is_whole or view.version <= FIRST_READ:
        return False
    view.catch_up()  # it may have been erased or redacted while it was out
    del view.link  # which would keep the store alive
    with _lock:
        _cache(link.engine).put(_stream(link), view, 2 * view.size)
    return True


def _cache(engine: Engine) -> Cache[View]:
    if engine not in _caches:
        _caches[engine] = Cache(_BYTES)
        engine.forgetters.append(_caches[engine].drop)
    return _caches[engine]


def _stream(link: Link) -> str:
    return Context(link.backend.caller, link.conversation_id).stream  # type: ignore[attr-defined]
