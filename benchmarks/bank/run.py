"""Kill the workers, recover in each way, and hold the log against the bank."""

import json
import logging
import multiprocessing
import random
import re
import signal
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import cycle, islice, product

import turnlog
from benchmarks.bank.worker import LEASE_SECONDS, POINTS, Order, work
from tests.support.chat import sendable
from tests.support.servers import wait_until

RECOVERIES = ["next-turn", "reaper", "job-redelivered", "job-reaped", "bank-away"]
COLUMNS = ["kills", "charged", "charged twice", "log disagrees", "unsettled", "read unknown"]


def run(url, schema, bank, kills, seed=1):
    """Return the counts of `COLUMNS` for each recovery."""
    delays = random.Random(seed)
    cases = islice(cycle(product(POINTS, RECOVERIES)), kills)
    orders = [Order(f"order-{n}", way, point, delays.uniform(0, 0.02)) for n, (point, way) in enumerate(cases)]
    turnlog.connect(url, schema=schema).close()
    _kill_workers(url, schema, bank, orders)
    time.sleep(LEASE_SECONDS + 0.1)
    counts = defaultdict(Counter)
    for recovery in RECOVERIES:
        ids = [order.id for order in orders if order.recovery == recovery]
        options = {"schema": schema, "tenant": recovery, "stale_after": LEASE_SECONDS}
        _recover(url, options, bank, ids)
        with turnlog.connect(url, **options) as store:
            for id in ids:
                counts[recovery].update(judge(store.conversation(id), bank.charges(id)))
    return counts


def judge(chat, charges):
    """Compare what the model is told, and the call's record, with the bank's charges for the order."""
    call, told = chat.call("a"), json.dumps(sendable(chat))
    ran = call.state == "answered" or call.settled == "ran"
    return {
        "kills": 1,
        "charged": int(bool(charges)),
        "charged twice": int(len(charges) > 1),
        "log disagrees": int(ran != bool(charges) or set(re.findall(r"ch_\w+", told)) != set(charges)),
        "unsettled": int(call.outcome == "unknown" and call.settled is None),
        "read unknown": int("unknown" in told),
    }


def faults(counts):
    """The model may read "unknown" only where the bank could not be asked."""
    return [
        f"{recovery}: {found[column]} {column}"
        for recovery, found in counts.items()
        for column in COLUMNS[2:]
        if found[column] and (recovery, column) != ("bank-away", "read unknown")
    ]


def _kill_workers(url, schema, bank, orders):
    processes = multiprocessing.get_context("forkserver")
    databases = [f"turnlog.storage.{name}.database" for name in ("sqlite", "postgres")]
    processes.set_forkserver_preload([__name__, "turnlog.client.connect", *databases])  # so that a worker starts fast
    for order in orders:
        worker = processes.Process(target=work, args=(url, schema, bank, order))
        worker.start()
        worker.join(120)
        status = worker.exitcode
        worker.kill()
        if status != -signal.SIGKILL:
            raise RuntimeError(f"The worker of {order} was not killed at its point. Its exit status is {status}.")


def _recover(url, options, bank, ids):
    def ask(call):
        id = bank.find_or_void(call.idempotency_key)
        return turnlog.NotRun() if id is None else turnlog.Ran(id)

    def fail(call):
        raise ConnectionError("The bank is away.")

    recovery = options["tenant"]
    with turnlog.connect(url, **options, reconcilers={"charge": fail if recovery == "bank-away" else ask}) as store:
        if recovery in ("reaper", "job-reaped"):
            with store.reaper(every_seconds=0.2):
                wait_until(lambda: not store.calls(state="open").calls, 600)
        elif recovery == "job-redelivered":
            for id in ids:
                with suppress(turnlog.AlreadyAnswered), store.conversation(id).job("a") as job:
                    job.finish(bank.charge(job.idempotency_key, id))
        else:
            _begin_turns(store, ids)
    if recovery == "bank-away":  # it is back a minute later
        later = turnlog.connect(url, **options, reconcilers={"charge": ask}, clock=lambda: time.time() + 60)
        with later, later.reaper(every_seconds=0.2):
            wait_until(lambda: not later.calls(unsettled=True).calls, 600)


def _begin_turns(store, ids):
    logger = logging.getLogger("turnlog.reconcilers")
    logger.disabled = True  # a bank that is away is expected here
    try:
        for id in ids:
            with store.conversation(id).turn(on_busy="wait"):
                pass
    finally:
        logger.disabled = False
