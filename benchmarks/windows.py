"""Show that a read costs what it returns, on both databases.

    python -m benchmarks.windows [--only sqlite|postgres] [--rounds 30] [--large 100000]

Each time is the median of its rounds. The two sides of a ratio are timed in turn, so that noise falls on both alike.
A cold read goes through a store that has no cache; the database's own caches are warm. It exits with 1 if a ratio
is above its bound.
"""

import argparse
import statistics
import sys
import time
import tracemalloc
from itertools import count

import turnlog
from benchmarks.peers.places import places
from benchmarks.tables import DATABASES, Bound, number, print_table
from tests.support.chat import CHAT, answer, calls, output, user

SMALL = 1000  # messages
SYSTEM = {"role": "system", "content": "Be brief."}
TEXT = "All work and no play. " * 10
MEGABYTE = "x y " * 250_000
_numbers = count()


def exchange():
    call = f"c{next(_numbers)}"
    return [user(TEXT), calls(call), output(call, TEXT), answer(TEXT)]


def fill(chat, messages):
    chat.append([SYSTEM], CHAT)
    for done in range(0, messages, 500):
        chat.append([message for _ in range(min(500, messages - done) // 4) for message in exchange()], CHAT)
    return chat


def compare(chats, act, rounds, prepare=lambda chat: None):
    """Return the median milliseconds that `act` takes on each conversation."""
    times = [[] for _ in chats]
    for _ in range(rounds):
        for chat, own in zip(chats, times, strict=True):
            prepare(chat)
            start = time.perf_counter()
            act(chat)
            own.append((time.perf_counter() - start) * 1000)
    return [statistics.median(own) for own in times]


def by_length(url, large, rounds):
    """Yield the times of a small conversation and a large one."""

    def add_turns(chat):
        chat.append(exchange() + exchange(), CHAT)

    def window(format):
        return lambda chat: chat.transcript(format, last_turns=10)

    with turnlog.connect(url, cache_bytes=0) as store:
        chats = [fill(store.conversation(f"long-{size}"), size) for size in (SMALL, large)]
        yield "A cold last_turns=10", compare(chats, window(CHAT), rounds)
        yield "The same in another format", compare(chats, window("anthropic"), rounds)
        yield "A cold max_tokens=4000", compare(chats, lambda chat: chat.transcript(CHAT, max_tokens=4000), rounds)
        yield "shorten", compare(chats, lambda chat: chat.shorten(50), rounds, add_turns)
        yield "A cold last_turns=10 after shorten", compare(chats, window(CHAT), rounds)
        ends = [chat.info().version for chat in chats]
        for chat in chats:
            chat.rewind(500)
            chat.append(exchange(), CHAT)
        yield "The same after a rewind to version 500", compare(chats, window(CHAT), rounds)
        for chat, end in zip(chats, ends, strict=True):
            chat.rewind(end)
        yield "compact", compare(chats, lambda chat: chat.compact(TEXT), rounds, add_turns)
        yield "A cold read after compact", compare(chats, lambda chat: chat.transcript(CHAT), rounds)


def by_shortenings(url, rounds):
    """Return the times of a warm read of 200 turns that were shortened once, and after every turn."""
    with turnlog.connect(url) as store:
        once, often = chats = [store.conversation(name) for name in ("once", "often")]
        for _ in range(200):
            once.append(exchange(), CHAT)
            often.append(exchange(), CHAT)
            often.shorten(50)
        once.shorten(50)
        return compare(chats, lambda chat: chat.transcript(CHAT), rounds, lambda chat: chat.append([user()], CHAT))


def by_memory(url):
    """Yield the megabytes that a cold window returns, and the most that Python held meanwhile."""
    with turnlog.connect(url, cache_bytes=0) as store:
        chat = store.conversation("heavy")
        for _ in range(100):
            chat.append([user(MEGABYTE), answer(MEGABYTE)], CHAT)
        for turns in (1, 10):
            tracemalloc.start()
            returned = len(chat.transcript(CHAT, last_turns=turns).messages_json)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield f"last_turns={turns}", (returned / 1e6, peak / 1e6)


def report(head, rows, most):
    """Print a table, and say whether a ratio is above its bound."""
    cells = [[name, number(base), number(other), Bound(most=most).judge(other / base)] for name, (base, other) in rows]
    return print_table([*head, "Ratio"], cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--large", type=int, default=100_000, help="messages in the large conversation")
    options = parser.parse_args()
    missed = False
    for database in [options.only] if options.only else DATABASES:
        with places(database) as new_place:
            url, rounds, name = new_place().url, options.rounds, DATABASES[database]
            head = [f"{name}, ms", f"{SMALL:,} messages", f"{options.large:,}"]
            missed |= report(head, by_length(url, options.large, rounds), 2)
            head = [f"{name}, ms with 200 turns", "Shortened once", "After every turn"]
            missed |= report(head, [("A warm read", by_shortenings(url, rounds))], 2)
            missed |= report([f"{name}, MB of 200 messages of 1 MB", "Returned", "At the peak"], by_memory(url), 10)
    return missed


if __name__ == "__main__":
    sys.exit(main())
