"""Measure a server's memory and heartbeats under large appends, and a store's threads under many live turns.

Run it on Linux, on a machine that is doing nothing else.
"""

import argparse
import asyncio
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import orjson

import turnlog
from benchmarks.peers.places import places
from tests.support.chat import CHAT, user
from tests.support.http import C, client, ok, post_raw
from tests.support.servers import server_process

LEASE_SECONDS = 30


@contextmanager
def server(place):
    with tempfile.TemporaryDirectory() as folder, server_process(Path(folder, "log"), "--db", place.url) as process:
        yield process


def large_appends(place, count, megabytes):
    """Send them all at once, each to a conversation of its own, while one turn heartbeats."""
    sentence = "The parcel left the warehouse on Monday. "
    body = orjson.dumps({"format": CHAT, "messages": [user(sentence * (megabytes * 10**6 // len(sentence)))]})
    refusals, beats = [], []

    def append(number):
        while (response := post_raw(http, body, f"{C}{number}/messages")).status_code == 503:
            refusals.append(number)
            time.sleep(1)
        assert ok(response)["version"] == 1

    with server(place) as process, client(process.url) as http, ThreadPoolExecutor(count) as threads:
        turn = ok(http.post(C + "/turns", json={"lease_seconds": LEASE_SECONDS}))["turn_id"]
        appends = [threads.submit(append, number) for number in range(count)]
        while not all(future.done() for future in appends):
            began = time.perf_counter()
            ok(http.post(f"{C}/turns/{turn}/heartbeat", json={}))
            beats.append(time.perf_counter() - began)
            time.sleep(0.05)
        for future in appends:
            future.result()
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
    return {
        f"{count} appends of {megabytes} MB at once: the server's peak MB": f"{peak / 1e6:.0f}",
        "The slowest heartbeat meanwhile, in seconds": f"{max(beats):.2f}",
        "Appends that got 503 and were sent again": len(refusals),
    }


async def live_turns(url, count, seconds):
    """Hold the turns open in one async store. Returns its process's threads, and its share of a core while idle."""
    all_live, may_end = asyncio.Barrier(count + 1), asyncio.Event()

    async def hold(chat):
        async with chat.turn(lease_seconds=LEASE_SECONDS) as turn:
            await all_live.wait()
            await may_end.wait()
            assert not turn.cancelled, "a live turn was lost"

    async with turnlog.aconnect(url) as store, asyncio.TaskGroup() as tasks:
        for number in range(count):
            tasks.create_task(hold(store.conversation(f"live-{number}")))
        await all_live.wait()
        began = time.process_time()
        await asyncio.sleep(seconds)
        share, threads = (time.process_time() - began) / seconds, threading.active_count()
        may_end.set()
    return f"{threads}; {share:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"])
    parser.add_argument("--appends", type=int, default=24)
    parser.add_argument("--megabytes", type=int, default=25)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=1.5 * LEASE_SECONDS, help="how long the turns stay live")
    options = parser.parse_args()
    columns = []
    for database in options.databases:
        with places(database) as new_place:
            figures = large_appends(new_place(), options.appends, options.megabytes)
            turns, name = (options.turns, options.seconds), f"{options.turns:,} live turns: threads; share of a core"
            figures[f"{name}, embedded"] = asyncio.run(live_turns(new_place().url, *turns))
            with server(new_place()) as process:
                figures[f"{name}, over HTTP"] = asyncio.run(live_turns(process.url, *turns))
        columns.append(figures)
    print(f"| Figure | {' | '.join(options.databases)} |\n|---|{'---|' * len(columns)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(str(column[name]) for column in columns)} |")


if __name__ == "__main__":
    main()
