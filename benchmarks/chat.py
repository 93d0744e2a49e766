"""Time what a chat product reads, in a small store and in one a hundred times as large, on both databases.

    python -m benchmarks.chat [--only sqlite|postgres] [--part pages|search] [--large 100000] [--rounds 50]

The long conversations are written through turnlog. The many short ones are copies of one that was, each with an owner,
a time and words of its own, and are loaded in bulk with their entries in the search index. The two stores are asked
in turn, so that noise falls on both alike. A search asks both for as many hits as the smaller one has, up to 20.
It exits with 1 if a read takes more than twice as long on the larger. On PostgreSQL, the search for a word that is no
longer used is known to grow with its matches, so it is timed and not held to that.
"""

import argparse
import itertools
import os
import random
import secrets
import sqlite3
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import psycopg

import turnlog
from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.postgres import PostgresServer
from turnlog.services.engine import open_engine
from turnlog.services.maintenance.integrity import verify
from turnlog.services.search.terms import entry_terms, owner_term
from turnlog.services.search.words import words_in
from turnlog.storage.notifications import Notifications
from turnlog.storage.queries.search import IndexEntry, IndexProgress, SearchQueries, store_entries

SMALL = 1000
PER_OWNER = 25  # conversations
VOCABULARY = [f"word{rank}" for rank in range(1, 20_001)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))
TENANT = "default"
BEGAN = 1_700_000_000_000_000  # microseconds
COPIED = ("turnlog_events", "turnlog_conversations", "turnlog_details")


def newest_page(id):
    return lambda store, limit: store.conversation(id).messages(limit=limit).messages


def sidebar(store, limit):
    return store.conversations(owner="owner-7", order="recent", limit=limit).conversations


def search(query, owner=None, **options):
    return lambda store, limit: store.search(query, owner=owner, limit=limit, **options).hits


def typed(query, owner=None):
    return search(query, owner, prefix=True, group=True)


PAGES = {
    "the newest messages": newest_page("plain"),
    "the same, with a regenerate in each 100": newest_page("regenerated"),
    "the same, after a rewind over nearly all": newest_page("rewound"),
}
BYGONE = "a tenant's search, a word in the oldest tenth only"
SEARCHES = {
    "a sidebar page": sidebar,
    "an owner's search, a common word": search("word1", "owner-7"),
    "an owner's search, a word in one message": search("order177", "owner-7"),
    "a tenant's search, a common word": search("word1"),
    "a tenant's search, a word in 1 of 10 messages": search("every10"),
    "a tenant's search, a word in 1 of 75": search("every75"),
    "a tenant's search, a word in 1 of 200": search("every200"),
    "a tenant's search, a word in 1 of 500": search("every500"),
    "a tenant's search, a word in 1 of 2,000": search("every2000"),
    "a tenant's search, a word in one message": search("order177"),
    "a tenant's search, that word and a common one": search("order177 word1"),
    "a tenant's search, two words, in 1 of 19 and 1 of 23": search("every19 every23"),
    "as an owner types, one letter": typed("w", "owner-7"),
    "as an owner types, a word and a beginning": typed("word1 ord", "owner-7"),
    "as one types in a tenant, one letter": typed("w"),
    "as one types in a tenant, a beginning in 1 of 75": typed("every7"),
    BYGONE: search("bygone"),
}


class Place(NamedTuple):
    url: str
    schema: str | None  # None on SQLite

    def connect(self, **options):
        return turnlog.connect(self.url, schema=self.schema, **options)

    def raw(self):
        if self.schema:
            return psycopg.connect(self.url, autocommit=True, options=f"-c search_path={self.schema}")
        return sqlite3.connect(self.url.removeprefix("sqlite:///"))


def fill_pages(place, size):
    """Three conversations of `size` messages for people, a fifth of which make a call."""
    numbers = itertools.count()

    def hundred():
        ids = (f"call-{next(numbers)}" for _ in range(20))
        return [message for id in ids for message in (user(), calls(id), output(id), answer(), user(), answer())]

    with place.connect() as store:
        plain, regenerated, rewound = map(store.conversation, ("plain", "regenerated", "rewound"))
        kept = None
        for _ in range(size // 100):
            plain.append(hundred(), CHAT)
            regenerated.rewind_before(regenerated.append(hundred(), CHAT).message_ids[-1])
            regenerated.append([answer()], CHAT)
            last = rewound.append(hundred(), CHAT).version
            kept = kept or last
        rewound.rewind(kept)
        rewound.append([user(), answer()], CHAT)


class ShortChat(NamedTuple):
    """Two messages, of about 20 words each. One word is the conversation's own."""

    id: str
    owner: str
    asked: str
    answered: str
    at: int


PATTERN = ShortChat("<id>", "<owner>", "<asked>", "<answered>", BEGAN)


def short_chats(size):
    chance = random.Random(1)

    def text(number):
        planted = [f"every{step}" for step in (10, 19, 23, 75, 200, 500, 2000) if number % step == 0]
        return " ".join(chance.choices(VOCABULARY, cum_weights=ZIPF, k=20) + planted)

    for number in range(size):
        asked, answered = text(2 * number), text(2 * number + 1)
        asked = f"order{number} word1 {asked}{' bygone' * (number < size // 10)}"
        yield ShortChat(f"chat-{number}", f"owner-{number // PER_OWNER}", asked, answered, BEGAN + (number + 1) * 10**8)


def fill_search(place, size):
    with place.connect(clock=lambda: BEGAN / 1e6) as store:
        store.conversation(PATTERN.id).update(owner=PATTERN.owner)
        store.conversation(PATTERN.id).append([user(PATTERN.asked), answer(PATTERN.answered)], CHAT)
        store.search("begin")
    chats = list(short_chats(size))
    with closing(place.raw()) as raw, closing(open_engine(place.url, schema=place.schema)) as engine:
        for table in COPIED:
            copy_pattern(raw, table, chats)
        with without_gin(raw):
            for start in range(0, size, 1000):
                index(engine.database, chats[start : start + 1000])
        # On PostgreSQL the copies are not in the notification log, which no timed read looks into.
        queries = SearchQueries(engine.database)
        queries.write(TENANT, queries.place(TENANT), [], Notifications(engine.database).end())
        if faults := verify(engine, f"{TENANT}/{chats[-1].id}"):
            sys.exit(f"The copies are not what turnlog would have written: {faults}")


def copy_pattern(raw, table, chats):
    cursor = raw.execute(f"SELECT * FROM {table}")
    names = [column[0] for column in cursor.description]
    pattern = [[cell for name, cell in zip(names, row, strict=True) if name != "position"] for row in cursor]
    columns = [name for name in names if name != "position"]

    def rows():
        for chat in chats:
            swaps = dict(zip(PATTERN, chat, strict=True))
            within = [(str(old).encode(), str(new).encode()) for old, new in swaps.items()]
            for row in pattern:
                yield [swapped(cell, within) if isinstance(cell, bytes) else swaps.get(cell, cell) for cell in row]

    if isinstance(raw, sqlite3.Connection):
        with raw:
            raw.executemany(
                f"INSERT INTO {table} ({','.join(columns)}) VALUES ({','.join('?' * len(columns))})", rows()
            )
    else:
        with raw.cursor().copy(f"COPY {table} ({','.join(columns)}) FROM STDIN") as copy:
            for row in rows():
                copy.write_row(row)


def swapped(data, swaps):
    for old, new in swaps:
        data = data.replace(old, new)
    return data


def index(database, chats):
    entries = [
        (chat.id, IndexEntry(version, version, chat.at, entry_terms(TENANT, chat.owner, words_in(text))))
        for chat in chats
        for version, text in ((2, chat.asked), (3, chat.answered))
    ]
    progress = [(chat.id, IndexProgress(3, owner_term(TENANT, chat.owner))) for chat in chats]
    with database.transaction() as tx:
        store_entries(tx, TENANT, entries, progress)


@contextmanager
def without_gin(raw):
    """PostgreSQL builds this index much faster than it adds to it."""
    if isinstance(raw, sqlite3.Connection):
        yield
        return
    (definition,) = raw.execute("SELECT pg_get_indexdef('ix_turnlog_search_terms'::regclass)").fetchone()
    raw.execute("DROP INDEX ix_turnlog_search_terms")
    yield
    raw.execute("SET maintenance_work_mem = '1GB'")
    raw.execute(definition)


def prepare(fill, place, size):
    fill(place, size)
    if place.schema:  # as autovacuum would, in a while
        with place.raw() as raw:
            for (table,) in raw.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema").fetchall():
                raw.execute(f"VACUUM ANALYZE {table}")


@contextmanager
def empty_place(url):
    if url is None:
        with tempfile.TemporaryDirectory() as folder:
            yield Place(f"sqlite:///{folder}/chat.db", None)
        return
    place = Place(url, f"bench_{secrets.token_hex(4)}")
    try:
        yield place
    finally:
        with place.raw() as raw:
            raw.execute(f"DROP SCHEMA IF EXISTS {place.schema} CASCADE")


def compare(name, read, stores, most, rounds):
    """Print one row, and return its ratio."""
    limit, times = len(read(stores[0], most)), [[], []]
    if not limit or len(read(stores[1], limit)) != limit:
        sys.exit(f"{name}: one of the stores has too few rows to compare")
    for _ in range(rounds):
        for store, taken in zip(stores, times, strict=True):
            began = time.perf_counter()
            read(store, limit)
            taken.append(time.perf_counter() - began)
    small, large = (1000 * statistics.median(taken) for taken in times)
    print(f"| {name} | {limit} | {small:.2f} | {large:.2f} | {large / small:.2f} |", flush=True)
    return large / small


def measure(database, parts, sizes, rounds):
    """Fill the stores side by side, and then yield the ratio of each read that must not grow."""
    with ExitStack() as stack:
        url, began = None, time.perf_counter()
        if database == "postgres":
            url = os.environ.get("TURNLOG_TEST_POSTGRES") or stack.enter_context(PostgresServer()).url
        places = {(fill, size): stack.enter_context(empty_place(url)) for size in sizes[::-1] for fill, _, _ in parts}
        with ProcessPoolExecutor(2) as pool:
            for job in [pool.submit(prepare, fill, place, size) for (fill, size), place in places.items()]:
                job.result()
        print(f"Filled {database} in {time.perf_counter() - began:.0f} s", file=sys.stderr)
        for fill, reads, most in parts:
            stores = [stack.enter_context(places[fill, size].connect()) for size in sizes]
            for name, read in reads.items():
                ratio = compare(f"{database}: {name}", read, stores, most, rounds)
                if (database, name) != ("postgres", BYGONE):
                    yield ratio


def main():
    parts = {"pages": (fill_pages, PAGES, 50), "search": (fill_search, SEARCHES, 20)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--large", type=int, default=100 * SMALL)
    parser.add_argument("--rounds", type=int, default=50)
    options = parser.parse_args()
    chosen, sizes = [parts[options.part]] if options.part else list(parts.values()), (SMALL, options.large)

    print(f"| Read | Rows | ms among {sizes[0]:,} | ms among {sizes[1]:,} | Ratio |\n|---|---|---|---|---|", flush=True)
    databases = [options.only] if options.only else ["sqlite", "postgres"]
    sys.exit(max(ratio for database in databases for ratio in measure(database, chosen, sizes, options.rounds)) > 2)


if __name__ == "__main__":
    main()
