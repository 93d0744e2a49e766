"""Time the list of unsettled calls among a thousand closed calls and among a million, on both databases.

    python -m benchmarks.unsettled [--only sqlite|postgres] [--closed 1000000] [--rounds 200]

Both stores have the same 80 unsettled calls, spread evenly among the others. Of those, half are answered and half
were aborted as unknown and then settled. The two are asked in turn, so that noise falls on both alike.
It exits with 1 if a list takes more than twice as long on the larger store.
"""

import argparse
import random
import statistics
import sys
import time
from contextlib import ExitStack, closing

import turnlog
from benchmarks.peers.places import places
from tests.support.chat import CHAT, calls, output, user

FEW, UNSETTLED = 1000, 80
LISTS = [{"unsettled": True}, {"unsettled": True, "tool": "charge"}, {"unsettled": True, "tool": "no_such_tool"}]


def seed(place, closed):
    """The closed calls are copies, made in SQL, of two that turnlog wrote. The list reads no event of theirs."""
    with turnlog.connect(place.url) as store:
        for number in range(UNSETTLED):
            chat = store.conversation(f"{number}-in-doubt")
            chat.append([user(), calls("a")], CHAT)
            chat.abort("a", "hanging")
        chat = store.conversation("original")
        chat.append([user(), calls("answered", "settled"), output("answered")], CHAT)
        chat.abort("settled", "hanging")
        chat.settle("settled", ran=False)
    with closing(place.connect()) as connection:
        found = connection.execute("SELECT * FROM turnlog_calls LIMIT 0").description
        columns = ", ".join(column[0] for column in found if column[0] != "conversation")
        connection.execute(
            f"WITH RECURSIVE copies (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < {closed // 2}) "
            f"INSERT INTO turnlog_calls (conversation, {columns}) "
            f"SELECT (n % {UNSETTLED}) || '-' || n, {columns} "
            "FROM copies, turnlog_calls WHERE conversation = 'original'"
        )
        if not place.is_sqlite:
            connection.execute("VACUUM ANALYZE")  # as autovacuum would have
    assert place.sql("SELECT count(*) FROM turnlog_calls WHERE unsettled = 0") == [(closed,)]


def measure(stores, filters, rounds):
    """Return each store's median time in milliseconds."""
    times = [[] for _ in stores]
    for _ in range(rounds + 12):  # PostgreSQL may change to a generic plan after the first few
        for store, taken in random.sample(list(zip(stores, times, strict=True)), len(stores)):
            began = time.perf_counter()
            listed = store.calls(**filters).calls
            taken.append(time.perf_counter() - began)
            assert len(listed) == (0 if filters.get("tool") == "no_such_tool" else UNSETTLED)
    return [1000 * statistics.median(taken[12:]) for taken in times]


def compare(database, many, rounds):
    """Print one database's table, and return how many lists took more than twice as long."""
    with places(database) as new_place, ExitStack() as stack:
        stores = []
        for closed in (FEW, many):
            seed(place := new_place(), closed)
            stores.append(stack.enter_context(turnlog.connect(place.url)))
        print(f"\n| {database}, median ms | {FEW:,} closed | {many:,} closed | Ratio |\n|---|--:|--:|--:|")
        slow = 0
        for filters in LISTS:
            small, large = measure(stores, filters, rounds)
            slow += large > 2 * small
            shown = ", ".join(f"{name}={value!r}" for name, value in filters.items())
            print(f"| `calls({shown})` | {small:.2f} | {large:.2f} | {large / small:.2f} |")
        return slow


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    parser.add_argument("--closed", type=int, default=1_000_000, help="an even number")
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    databases = [options.only] if options.only else ["sqlite", "postgres"]
    sys.exit(1 if sum(compare(database, options.closed, options.rounds) for database in databases) else 0)
