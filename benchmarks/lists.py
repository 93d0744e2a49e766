"""Time the console and the list routes with 10,000 conversations and with 100,000, on both databases.

    python -m benchmarks.lists [--only sqlite|postgres] [--rounds 30] [--smaller 10000]

Both stores have the same shares of open and aborted calls, so the larger has ten times as many of each. Each is
served by a `turnlog serve` process, and the two are asked in turn, so that noise falls on both alike.
It exits with 1 if a request takes more than twice as long on the larger store. A request is one page: where a
filter matches nothing, that is an empty page with a cursor, and to follow all the cursors still reads the tenant.
Some requests read all of a tenant's open or lately aborted calls, and the search for a part of an id walks its ids.
Those are timed, and not held to that bound.
"""

import argparse
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psycopg

from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.postgres import PostgresServer
from tests.support.servers import server_process
from turnlog.client.embedded import Embedded
from turnlog.client.store import Store
from turnlog.services.context import Caller
from turnlog.services.engine import open_engine
from turnlog.services.operations import appends, turns
from turnlog.services.operations.base import Address
from turnlog.services.operations.cursors import write_cursor
from turnlog.storage.database import NO_LIMIT

ORIGINALS = 1000  # written through turnlog; the rest are copies made in SQL
DAY = 86_400
TOOLS = ["search", "fetch_url", "run_sql", "send_email", "charge_card"]
# Of 1,000 conversations, each with one call. The closed ones are spread over 30 days. One abort in four is
# unsettled.
SHARES = {"leased": 5, "young": 5, "waiting": 5, "overdue": 5, "aborted": 40}

REQUESTS = [
    "/console/unsettled",
    "/console/unsettled?tool=charge_card",
    "/console/conversations",
    "/console/conversations?state=waiting",
    "/console/conversation?id=c0-overdue-0",
    "/console/repair?id=c0-overdue-0",
    "/v1/conversations",
    "/v1/conversations?prefix=c0-",
    "/v1/conversations?state=open",
    "/v1/conversations?state=waiting&limit=50",
    "/v1/conversations?state=aborted",
    "/v1/conversations?tool=run_sql",
    "/v1/conversations?older_than_seconds=1209600",
    "/v1/calls",
    "/v1/calls?state=open",
    "/v1/calls?state=open&older_than_seconds=600",
    "/v1/calls?state=open&tool=run_sql&limit=20",
    "/v1/calls?state=aborted",
    "/v1/calls?unsettled=true",
    "/v1/calls?tool=run_sql",
    "/v1/calls?conversation_id=c0-overdue-0",
    "/v1/conversations?tool=no_such_tool",
    "/v1/conversations?older_than_seconds=99999999",
    "/v1/calls?tool=no_such_tool",
    "/v1/calls?older_than_seconds=99999999",
    "/v1/calls?state=aborted&tool=no_such_tool",
]
# With `cursor`, a search of ids leaves the words out. This one starts from the newest conversation.
WALKS_CALLS = [
    "/",
    "/?span=7d",
    "/console/calls",
    "/console/calls?show=overdue",
    "/console/calls?show=aborted&span=7d",
    "/console/calls?show=aborted&span=7d&tool=charge_card&outcome=unknown",
    "/console/repair",
    "/v1/conversations?state=open&tool=no_such_tool",
    "/v1/calls?state=open&tool=no_such_tool",
]
WALKS_IDS = [f"/console/conversations?q=c0-overdue&cursor={write_cursor(NO_LIMIT, '')}"]


def write_originals(url, schema):
    now = moment = time.time()
    engine = open_engine(url, schema=schema, clock=lambda: moment)
    backend = Embedded(engine, Caller("seed", "benchmark", "admin"))
    with Store(backend) as store:
        for kind, count in {**SHARES, "answered": ORIGINALS - sum(SHARES.values())}.items():
            for number in range(count):
                age = {"leased": 5, "young": 0, "waiting": 3600, "overdue": 1800}
                moment = now - age.get(kind, 30 * DAY * (number + 0.5) / count)
                id, asking = f"{kind}-{number}", [user(), calls("c1", name=TOOLS[number % len(TOOLS)])]
                turn = turns.begin_turn(backend, Address(id), lease_seconds=3600) if kind == "leased" else None
                appends.append(
                    backend,
                    Address(id),
                    format=CHAT,
                    turn_id=turn and turn.turn_id,
                    messages=asking + ([output("c1"), answer()] if kind == "answered" else []),
                    waiting=["c1"] if kind == "waiting" else [],
                )
                if kind == "aborted":
                    store.conversation(id).abort("c1", "hanging" if number % 3 else "cancelled")
                    if number % 4:
                        store.conversation(id).settle("c1", ran=False)


def seed(url, schema, size):
    """Copy the originals into the tenant `default`, a whole set at a time, so that like rows lie far apart."""
    write_originals(url, schema)
    if schema:
        connection = psycopg.connect(url, options=f"-c search_path={schema}", autocommit=True)
    else:
        connection = sqlite3.connect(url.removeprefix("sqlite:///"))
    with closing(connection):
        for table in ("turnlog_events", "turnlog_conversations", "turnlog_calls"):
            found = [column[0] for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]
            columns = ", ".join(name for name in found if name not in ("position", "xid", "tenant", "conversation"))
            for copy in range(size // ORIGINALS):
                connection.execute(
                    f"INSERT INTO {table} (tenant, conversation, {columns}) "
                    f"SELECT 'default', 'c{copy}-' || conversation, {columns} FROM {table} WHERE tenant = 'seed'"
                )
            connection.execute(f"DELETE FROM {table} WHERE tenant = 'seed'")
        connection.commit()
        if schema:
            connection.execute("VACUUM ANALYZE")  # as autovacuum would have


def measure(clients, path, rounds):
    """Return each store's median time in milliseconds."""
    times = [[] for _ in clients]
    for _ in range(rounds + 12):  # PostgreSQL may change to a generic plan after the first few
        for client, taken in random.sample(list(zip(clients, times, strict=True)), len(clients)):
            began = time.perf_counter()
            client.get(path).raise_for_status()
            taken.append(time.perf_counter() - began)
    return [1000 * statistics.median(taken[12:]) for taken in times]


def compare(name, rounds, sizes):
    """Print one database's table, and return how many requests took more than twice as long."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(PostgresServer()) if name == "postgres" else None
        clients = []
        for size in sizes:
            url, schema = (postgres.url, f"lists_{size}") if postgres else (f"sqlite:///{folder}/{size}.db", None)
            seed(url, schema, size)
            arguments = ["--db", url, "--no-reaper", *(["--db-schema", schema] if schema else [])]
            server = stack.enter_context(server_process(folder / f"{size}.log", *arguments))
            clients.append(stack.enter_context(httpx.Client(base_url=server.url, timeout=60)))
        print(f"\n| {name}, median ms | {sizes[0]:,} | {sizes[1]:,} | Ratio |\n|---|--:|--:|--:|")
        slow = 0
        for path in REQUESTS + WALKS_CALLS + WALKS_IDS:
            small, large = measure(clients, path, rounds)
            is_slow = large > 2 * small and path in REQUESTS
            slow += is_slow
            note = " (too slow)" if is_slow else ""
            print(f"| `{path}` | {small:.1f} | {large:.1f} | {large / small:.2f}{note} |")
        return slow


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--smaller", type=int, default=10_000, help="its conversations: a multiple of 1,000")
    options = parser.parse_args()
    names = [options.only] if options.only else ["sqlite", "postgres"]
    sys.exit(1 if sum(compare(name, options.rounds, (options.smaller, 10 * options.smaller)) for name in names) else 0)
