"""What encryption adds to an append and to a cold read, and what `turnlog encrypt` takes on a large database.

The store in clear and the encrypted one take turns, and a figure is the median of its samples. It exits with 1 if a
ratio has become much worse than docs/reference/performance.md says.
"""

import argparse
import gc
import os
import subprocess
import sys
from contextlib import ExitStack
from itertools import chain, islice
from statistics import median
from time import perf_counter

import turnlog
from benchmarks.cold_reads.wire import turns
from benchmarks.peers.places import places
from benchmarks.tables import DATABASES, Bound, number, print_table
from tests.support.chat import CHAT, answer, user
from turnlog.storage.encryption.master_keys import new_master_key

KEY = new_master_key()
SIDES = ((), (KEY,))
EVENTS_EACH = 100


def timed(work):
    began = perf_counter()
    work()
    return 1000 * (perf_counter() - began)


def appends(urls, samples):
    times = [], []
    with ExitStack() as stack:
        stores = [
            stack.enter_context(turnlog.connect(url, encryption_keys=k)) for url, k in zip(urls, SIDES, strict=True)
        ]
        for n in range(samples):
            message = (answer if n % 2 else user)("Where is my order, and when will it come? " * 6)
            for side in (0, 1) if n % 4 < 2 else (1, 0):
                chat = stores[side].conversation("appended")
                times[side].append(timed(lambda chat=chat, message=message: chat.append([message], CHAT)))
    return tuple(map(median, times))


def cold_reads(urls, length, samples):
    """A newly opened store's whole read, as Python objects, of a conversation that has been read before."""
    messages, id, times = (
        list(chain.from_iterable(chain.from_iterable(islice(turns(CHAT), length)))),
        f"c{length}",
        ([], []),
    )
    for url, keys in zip(urls, SIDES, strict=True):
        with turnlog.connect(url, encryption_keys=keys) as store:
            for start in range(0, len(messages), 1000):
                store.conversation(id).append(messages[start : start + 1000], CHAT)
            store.conversation(id).transcript(CHAT)
    for _ in range(samples):
        for side, keys in enumerate(SIDES):
            with turnlog.connect(urls[side], encryption_keys=keys) as store:
                chat, read = store.conversation(id), []
                gc.collect()
                times[side].append(timed(lambda chat=chat, read=read: read.extend(chat.transcript(CHAT).messages)))
                assert read == messages
    return tuple(map(median, times))


def conversion(place, events):
    """Run the command on copies of one conversation. Gives its seconds, and its peak megabytes."""
    messages = [(answer if n % 2 else user)(f"Message {n}. " * 20) for n in range(EVENTS_EACH)]
    with turnlog.connect(place.url) as store:
        store.conversation("c").append(messages, CHAT)
    copies = f"WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {events // EVENTS_EACH - 1})"
    for table, columns in (
        ("events", "version, commit_id, at, topic, state, message"),
        ("conversations", "version, tip, created_at, updated_at, last_message_at, lease_until, grace, snapshot"),
    ):
        place.sql(
            f"{copies} INSERT INTO turnlog_{table} (tenant, conversation, {columns}) "
            f"SELECT tenant, conversation || i, {columns} FROM n CROSS JOIN turnlog_{table} WHERE conversation = 'c'"
        )
    place.sql("ANALYZE")
    command = [sys.executable, "-m", "turnlog", "encrypt", "--db", place.url]
    began = perf_counter()
    process = subprocess.Popen(command, env=os.environ | {"TURNLOG_ENCRYPTION_KEYS": KEY}, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = perf_counter() - began, status
    with turnlog.connect(place.url, encryption_keys=[KEY]) as store:
        assert status == 0 and store.conversation("c1").transcript(CHAT).messages == messages
    return seconds, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.encryption", description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
    parser.add_argument("--events", type=int, default=1_000_000, help="for `turnlog encrypt`; 0 leaves that out")
    options = parser.parse_args()
    gc.freeze()

    ratios, conversions = [], []
    for database in options.databases:
        with places(database) as new_place:
            urls = new_place().url, new_place().url
            for name, most, (clear, encrypted) in (
                ("An append", 1.3, appends(urls, 2000)),
                ("A cold read of 20 turns", 1.7, cold_reads(urls, 20, 25)),
                ("A cold read of 200 turns", 1.9, cold_reads(urls, 200, 25)),
                ("A cold read of 2,000 turns", 2.1, cold_reads(urls, 2000, 9)),
            ):
                ratio = Bound(most=most).judge(encrypted / clear)
                ratios.append([name, DATABASES[database], number(clear), number(encrypted), ratio])
            if options.events:
                conversions.append([DATABASES[database], *map(number, conversion(new_place(), options.events))])
    print_table([f"`turnlog encrypt`, {options.events:,} events", "Seconds", "Peak MB"], conversions)
    return print_table(["", "Database", "In clear, ms", "Encrypted, ms", "Ratio"], ratios)


if __name__ == "__main__":
    sys.exit(main())
