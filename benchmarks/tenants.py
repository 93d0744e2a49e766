"""Count the connections and threads of one process that serves one tenant, and of one that serves a thousand.

    python -m benchmarks.tenants [--tenants 1000]

Both runs have as many conversations as the larger has tenants, on a PostgreSQL database of their own. Each conversation
holds a live turn and publishes a chunk, while a reaper and a worker serve all tenants. The worker then answers each.
The pool and the threads grow with the calls in flight, so both runs keep that number the same.
It exits with 1 if the many tenants take more connections or threads than one store may have.
"""

import argparse
import asyncio
import sys
import threading
from collections import Counter
from contextlib import AsyncExitStack

import turnlog
from benchmarks.peers.places import places
from tests.support.chat import CHAT, answer, user
from turnlog.storage.postgres.database import RESERVED_CONNECTIONS

AT_ONCE = 8  # calls in flight, and turns of the worker
POOL = 4
MOST_CONNECTIONS = POOL + RESERVED_CONNECTIONS
CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND client_port IS NOT NULL"
# The threads that a store keeps for itself, with the most of each. A pool starts one only while its others are busy.
MOST_THREADS = {"turnlog-heartbeats": 1, "turnlog-watch": 1, "turnlog-chunks": 4, "turnlog": 64}


def threads():
    return Counter(thread.name.partition("_")[0] for thread in threading.enumerate())


async def measure(place, tenants, conversations):
    """Give the most connections, and the most threads of each name, that were seen."""
    unanswered, slots, done = conversations, asyncio.Semaphore(AT_ONCE), asyncio.Event()

    async def handle(turn):
        nonlocal unanswered
        await turn.append([answer(turn.tenant)], CHAT)
        if not (unanswered := unanswered - 1):
            done.set()

    async def begin(chat, turns):
        async with slots:
            turn = await turns.enter_async_context(chat.turn(lease_seconds=600))
            await turn.publish("chunk")
            await chat.send([user()], CHAT, agent="support")

    async with (
        turnlog.aconnect(place.url, pool_size=POOL) as store,
        store.reaper(all_tenants=True),
        store.worker(handle, agent="support", concurrency=AT_ONCE, all_tenants=True),
        asyncio.timeout(600),
    ):
        chats = [store.scoped(tenant=f"t{n % tenants}").conversation(f"c{n // tenants}") for n in range(conversations)]
        async with AsyncExitStack() as turns:
            await asyncio.gather(*(begin(chat, turns) for chat in chats))
            connections, seen = place.sql(CONNECTIONS)[0][0], threads()
        await done.wait()
        for chat in chats:
            assert (await chat.transcript(CHAT)).messages == [user(), answer(chat.tenant)]
        return max(connections, place.sql(CONNECTIONS)[0][0]), seen | threads()


def main(tenants):
    with places("postgres") as new_place:
        runs = [asyncio.run(measure(new_place(), count, tenants)) for count in (1, tenants)]
    (few_connections, few), (many_connections, many) = runs
    print(f"| | 1 tenant | {tenants:,} tenants |\n|---|--:|--:|")
    print(f"| Connections, with `pool_size={POOL}` | {few_connections} | {many_connections} |")
    for name in MOST_THREADS:
        print(f"| Threads named `{name}` | {few[name]} | {many[name]} |")
    print(f"| All threads | {few.total()} | {many.total()} |")
    return many_connections > MOST_CONNECTIONS or any(many[name] > most for name, most in MOST_THREADS.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tenants", type=int, default=1000)
    sys.exit(main(parser.parse_args().tenants))
