"""The seconds that pass until a runner's worker asks its model. Each sample is a conversation of its own."""

import asyncio
import multiprocessing
import random
import secrets
import time
from contextlib import contextmanager

import turnlog
from tests.runner.agents_kit import Thinker, at_rest, send, until
from turnlog.client.worker import POLL_SECONDS
from turnlog.runner import Runner

_WARM_UP = 3  # sends that are left out
_LEASE = 1

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


async def in_one_process(url, samples):
    asked = _processes.RawValue("d")
    async with turnlog.aconnect(url) as store, _runner(asked).worker(store):
        return await _time_sends(store, asked, samples)


async def in_two_processes(url, samples):
    asked = _processes.RawValue("d")
    async with turnlog.aconnect(url) as store:
        with _worker_process(url, asked):
            return await _time_sends(store, asked, samples)


async def after_a_death(url, samples):
    """A worker is killed while its model thinks. Another is polling by the time that the lease runs out."""
    asked, times = _processes.RawValue("d"), []
    async with turnlog.aconnect(url) as store:
        for _ in range(samples):
            chat = store.conversation(secrets.token_hex(8))
            with _worker_process(url, asked, thinks_for=3600):
                await send(chat, "Hello.")
                await _next_request(asked)
            await _miss_the_beat()
            async with _runner(asked).worker(store):
                lease_end = (await chat.info()).lease_expires_at.timestamp()
                times.append(await _next_request(asked) - lease_end)
                await at_rest(chat)
    return times


async def _time_sends(store, asked, samples):
    times = []
    for _ in range(_WARM_UP + samples):
        chat = store.conversation(secrets.token_hex(8))
        await _miss_the_beat()
        began = time.time()
        await send(chat, "Hello.")
        times.append(await _next_request(asked) - began)
        assert await at_rest(chat) == ["Hello.", "Done."]
    return times[_WARM_UP:]


async def _miss_the_beat():
    """Wait until any moment between two polls. A worker polls as a turn ends, so every sample would meet the same."""
    await asyncio.sleep(random.uniform(0, POLL_SECONDS))


async def _next_request(asked):
    at, asked.value = await until(lambda: asked.value), 0
    return at


def _runner(asked, thinks_for=0):
    """Its model puts the time of each request in `asked`."""

    async def think(messages):
        asked.value = time.time()
        await asyncio.sleep(thinks_for)
        return "Done."

    return Runner(Thinker(think), name="support", lease_seconds=_LEASE)


@contextmanager
def _worker_process(url, asked, thinks_for=0):
    """It ends by SIGKILL."""
    process = _processes.Process(target=_work, args=(url, asked, thinks_for), daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _work(url, asked, thinks_for):
    async def work():
        async with turnlog.aconnect(url) as store, _runner(asked, thinks_for).worker(store):
            await asyncio.Event().wait()

    asyncio.run(work())
