"""For a loop that brings its tools' reconcilers along, such as the runner. It works on a remote store too."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from weakref import WeakKeyDictionary

from turnlog.client.async_conversation import AsyncConversation
from turnlog.client.async_store import AsyncStore
from turnlog.client.embedded import Embedded, require_all_tenants
from turnlog.client.store import Store
from turnlog.domain.errors import InvalidRequest, UnknownConversation
from turnlog.domain.results import Call
from turnlog.domain.tool_calls import reconciler_name
from turnlog.services.operations import verdicts
from turnlog.services.operations.base import Address, Backend
from turnlog.services.repair.reconcilers.questions import Questions, ReconcilerFunction

logger = logging.getLogger("turnlog.reconcilers")

_remote_questions: WeakKeyDictionary[Backend, Questions] = WeakKeyDictionary()


def register(
    store: Store | AsyncStore, reconcilers: Mapping[str, ReconcilerFunction], *, all_tenants: bool = False
) -> None:
    """Let an embedded store's repairs ask these functions. A server cannot call them, so there it does nothing."""
    backend = (store._sync if isinstance(store, AsyncStore) else store)._backend
    if all_tenants:
        require_all_tenants(backend).register(reconcilers, all_tenants=True)
    elif isinstance(backend, Embedded):
        backend.register(reconcilers)


async def reconcile_first(chat: AsyncConversation, reconcilers: Mapping[str, ReconcilerFunction]) -> list[Call]:
    """Before a turn begins, ask about these tools' stale and unsettled calls, and store the answers.

    Returns the calls that were aborted on the way.
    """
    if not reconcilers:
        return []
    backend = chat._sync._backend
    if isinstance(backend, Embedded):
        backend.register(reconcilers)
        tenant, questions = backend.caller.tenant, backend.engine.reconcilers.questions
    else:
        tenant, questions = "", _remote_questions.setdefault(backend.root, Questions())
    questions.loop = asyncio.get_running_loop()

    def reconcile() -> list[Call]:
        calls = verdicts.find_doubts(backend, Address(chat.id), tools=list(reconcilers)).calls
        answers = questions.ask(tenant, [(reconcilers[reconciler_name(call, reconcilers)], call) for call in calls])
        given = [verdicts.CallVerdict.on(call, answer) for call, answer in zip(calls, answers, strict=True)]
        return verdicts.record_verdicts(backend, Address(chat.id), verdicts=given).aborted if given else []

    try:
        return await chat._threads.run(reconcile)
    except UnknownConversation:
        return []
    except InvalidRequest as error:
        logger.warning("The verdicts on the calls of conversation %r cannot be stored: %s", chat.id, error.detail)
        return []
