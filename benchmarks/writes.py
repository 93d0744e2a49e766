"""Measure writes that come at once, writes among many background calls, and a file that is sent again.

Run it on a machine that is doing nothing else. Each figure is the median of its rounds, with both sides in each round.
"""

import argparse
import asyncio
import base64
import gc
import random
from statistics import median
from time import perf_counter

import turnlog
from benchmarks.peers.contenders import SQLiteSession
from benchmarks.peers.places import places
from benchmarks.peers.workload import FORMAT, history
from tests.support.chat import answer, calls, user

TASKS, APPENDS = 64, 50


async def timed(work):
    gc.collect()
    gc.freeze()  # the heap holds both sides' modules, and neither should pay for walking that
    began = perf_counter()
    await work
    return perf_counter() - began


async def many_tasks(new_place):
    """64 tasks of one process append to their own conversations: speed-up over the Agents SDK"""

    async def each(append):
        for message in history(APPENDS):
            await append([message])

    place = new_place()
    if not place.is_sqlite:
        return None
    sessions = [SQLiteSession(f"c{n}", place.path) for n in range(TASKS)]
    theirs = await timed(asyncio.gather(*(each(session.add_items) for session in sessions)))
    for session in sessions:
        session.close()
    async with turnlog.aconnect(new_place().url) as store:
        chats = [store.conversation(f"c{n}") for n in range(TASKS)]
        ours = await timed(asyncio.gather(*(each(lambda m, chat=chat: chat.append(m, FORMAT)) for chat in chats)))
        assert {(await chat.info()).version for chat in chats} == {APPENDS * 7 // 5}
    return theirs / ours


async def outputs_at_once(new_place):
    """1,000 outputs of one response at once: times one at a time"""

    async def one_at_a_time(outputs):
        for output in outputs:
            await output

    seconds = []
    async with turnlog.aconnect(new_place().url) as store:
        for id, run in (("at once", lambda outputs: asyncio.gather(*outputs)), ("in a row", one_at_a_time)):
            chat = store.conversation(id)
            opened = (await chat.append([user(), calls(*(f"call_{n}" for n in range(1000)))], FORMAT)).open_calls
            seconds.append(await timed(run([chat.record_output(call.key, "ok") for call in opened])))
            assert len((await chat.transcript(FORMAT)).messages) == 1002
    return seconds[0] / seconds[1]


async def among_detached(new_place):
    """An append among 5,000 detached calls: times one among none"""
    with turnlog.connect(new_place().url) as store:
        chats, times = [store.conversation("crowded"), store.conversation("plain")], ([], [])
        for batch in range(10):
            ids = [f"job_{batch}_{n}" for n in range(500)]
            chats[0].append([calls(*ids)], FORMAT, detached=ids)
        for message in history(500):
            for chat, seconds in zip(chats, times, strict=True):
                began = perf_counter()
                chat.append([message], FORMAT)
                seconds.append(perf_counter() - began)
    return median(times[0]) / median(times[1])


async def image_sent_again(new_place):
    """Disk for a 4 MB image that is sent five times: times its size"""
    image, place = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(4_000_000), new_place()
    url = "data:image/png;base64," + base64.b64encode(image).decode()
    message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    with turnlog.connect(place.url) as store:
        before = place.disk()
        for _ in range(5):
            store.conversation("c").append([message, answer()], FORMAT)
    return (place.disk() - before) / len(image)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.writes", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print("| Figure | SQLite | PostgreSQL |\n| --- | --- | --- |")
    with places("sqlite") as sqlite, places("postgres") as postgres:
        for figure in (many_tasks, outputs_at_once, among_detached, image_sent_again):
            runs = [[asyncio.run(figure(new_place)) for _ in range(rounds)] for new_place in (sqlite, postgres)]
            cells = ["" if None in ratios else f"{median(ratios):.2f}" for ratios in runs]
            print(f"| {figure.__doc__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
