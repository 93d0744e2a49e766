"""The poll of a worker that has nothing to do, among few conversations and among many."""

import asyncio
import random
import time
from contextlib import AsyncExitStack, closing

import turnlog
from tests.runner.agents_kit import at_rest, echo, send
from tests.support.chat import CHAT, answer, user
from turnlog.runner import Runner

FEW = 1000
_WARM_UP = 12  # PostgreSQL may change to a generic plan after the first few
_PAGE = 24  # what a default worker asks for


def fill(place, conversations):
    """Copy in SQL the heads of two conversations that turnlog wrote. A poll reads no event.

    Nine in ten are of one that a worker has answered, which keeps its row in `turnlog_agenda`.
    """
    asyncio.run(_write_originals(place.url))
    with closing(place.connect()) as connection:
        for table in ("turnlog_conversations", "turnlog_agenda"):
            found = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
            columns = ", ".join(column[0] for column in found if column[0] != "conversation")
            connection.execute(
                f"WITH RECURSIVE ids (n) AS (SELECT 3 UNION ALL SELECT n + 1 FROM ids WHERE n < {conversations}), "
                f"originals AS MATERIALIZED (SELECT * FROM {table}) "
                f"INSERT INTO {table} (conversation, {columns}) SELECT 'copy-' || (1000000000 + n), {columns} "
                "FROM ids JOIN originals ON conversation = CASE WHEN n % 10 = 0 THEN 'plain' ELSE 'answered' END"
            )
        if not place.is_sqlite:
            connection.execute("VACUUM ANALYZE")  # as autovacuum would have
    assert place.sql("SELECT count(*) FROM turnlog_conversations") == [(conversations,)]
    assert place.sql("SELECT count(*) FROM turnlog_agenda") == [(conversations - conversations // 10 - 1,)]
    return place


async def polls(urls, rounds):
    """Return each store's times in seconds. They are asked in turn, so that noise falls on all alike."""
    times = [[] for _ in urls]
    async with AsyncExitStack() as stack:
        stores = [await stack.enter_async_context(turnlog.aconnect(url)) for url in urls]
        for _ in range(_WARM_UP + rounds):
            for store, taken in random.sample(list(zip(stores, times, strict=True)), len(stores)):
                began = time.perf_counter()
                page = await store.conversations(needs_answer=True, agent="support", limit=_PAGE)
                taken.append(time.perf_counter() - began)
                assert not page.conversations
    return [taken[_WARM_UP:] for taken in times]


async def _write_originals(url):
    async with turnlog.aconnect(url) as store, Runner(echo(), name="support").worker(store):
        await store.conversation("plain").append([user(), answer("Hello.")], CHAT)
        await send(chat := store.conversation("answered"), "Hello.")
        await at_rest(chat)
