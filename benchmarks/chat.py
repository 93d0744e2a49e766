"""Time what a chat product reads, in a small store and in one a hundred times as large, on both databases.

    python -m benchmarks.chat [--only sqlite|postgres] [--part pages|search] [--large 100000] [--rounds 50]

Everything is written and indexed through turnlog itself, which takes some minutes at full size. The two stores are
asked in turn, so that noise falls on both alike. It exits with 1 if a read takes more than twice as long on the larger.
"""

import argparse
import itertools
import os
import random
import secrets
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psycopg

import turnlog
from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.postgres import PostgresServer

SMALL = 1000
PER_OWNER = 25  # conversations
VOCABULARY = [f"word{rank}" for rank in range(1, 20_001)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))

PAGES = {
    "the newest 50 messages": lambda store: store.conversation("plain").messages().messages,
    "the same, with a regenerate in each 100": lambda store: store.conversation("regenerated").messages().messages,
    "the same, after a rewind over nearly all": lambda store: store.conversation("rewound").messages().messages,
}
SEARCHES = {
    "a sidebar page": lambda store: store.conversations(owner="owner-7", order="recent", limit=20).conversations,
    "an owner's search, a common word": lambda store: store.search("word1", owner="owner-7").hits,
    "an owner's search, a rare word": lambda store: store.search("order177", owner="owner-7").hits,
    "a tenant's search, a common word": lambda store: store.search("word1").hits,
    "a tenant's search, a word in 1 of 75 messages": lambda store: store.search("word140").hits,
    "a tenant's search, a rare word": lambda store: store.search("order177").hits,
    "a tenant's search, a rare word and a common one": lambda store: store.search("order177 word1").hits,
}


def fill_pages(store, size):
    """Three conversations of `size` messages for people, a fifth of which make a call."""
    numbers = itertools.count()

    def hundred():
        ids = (f"call-{next(numbers)}" for _ in range(20))
        return [message for id in ids for message in (user(), calls(id), output(id), answer(), user(), answer())]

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


def fill_search(store, size):
    """Conversations of two messages, of 20 words each. Each conversation has one word of its own."""

    def write(number):
        chance, chat = random.Random(number), store.conversation(f"chat-{number}")
        asked, answered = (" ".join(chance.choices(VOCABULARY, cum_weights=ZIPF, k=20)) for _ in range(2))
        chat.update(owner=f"owner-{number // PER_OWNER}")
        chat.append([user(f"order{number} word1 {asked}"), answer(answered)], CHAT)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(size)))
    began = time.perf_counter()
    while store.search("word1", wait_seconds=10).behind:
        pass
    print(f"Indexed {2 * size:,} messages in {time.perf_counter() - began:.1f} s", file=sys.stderr)


@contextmanager
def filled(url, fill, size):
    with ExitStack() as stack:
        schema = f"bench_{secrets.token_hex(4)}" if url else None
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if url:
            admin = stack.enter_context(psycopg.connect(url, autocommit=True))
            stack.callback(admin.execute, f"DROP SCHEMA IF EXISTS {schema} CASCADE")
        store = stack.enter_context(turnlog.connect(url or f"sqlite:///{folder}/chat.db", schema=schema))
        fill(store, size)
        if url:  # as autovacuum would, in a while
            for (table,) in admin.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema]).fetchall():
                admin.execute(f"VACUUM ANALYZE {schema}.{table}")
        yield store


def compare(name, read, stores, rounds):
    """Print one row, and return its ratio."""
    times = [[], []]
    for _ in range(rounds):
        for store, taken in zip(stores, times, strict=True):
            began = time.perf_counter()
            read(store)
            taken.append(time.perf_counter() - began)
    small, large = (1000 * statistics.median(taken) for taken in times)
    found = " and ".join(str(len(read(store))) for store in stores)
    print(f"| {name} | {found} | {small:.2f} | {large:.2f} | {large / small:.2f} |", flush=True)
    return large / small


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    parser.add_argument("--part", choices=["pages", "search"])
    parser.add_argument("--large", type=int, default=100 * SMALL)
    parser.add_argument("--rounds", type=int, default=50)
    options = parser.parse_args()
    parts = {"pages": (fill_pages, PAGES), "search": (fill_search, SEARCHES)}
    sizes, ratios = (SMALL, options.large), []

    print(f"| Read | Rows | ms among {sizes[0]:,} | ms among {sizes[1]:,} | Ratio |\n|---|---|---|---|---|")
    for database in [options.only] if options.only else ["sqlite", "postgres"]:
        with ExitStack() as stack:
            url = None
            if database == "postgres":
                url = os.environ.get("TURNLOG_TEST_POSTGRES") or stack.enter_context(PostgresServer()).url
            for fill, reads in [parts[options.part]] if options.part else parts.values():
                with filled(url, fill, sizes[0]) as small, filled(url, fill, sizes[1]) as large:
                    for name, read in reads.items():
                        ratios.append(compare(f"{database}: {name}", read, (small, large), options.rounds))
    sys.exit(max(ratios) > 2)


if __name__ == "__main__":
    main()
