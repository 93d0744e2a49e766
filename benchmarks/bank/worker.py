"""One process that charges one order, and dies of SIGKILL on the way."""

import os
import signal
import threading
from typing import NamedTuple

import turnlog
from tests.support.chat import CHAT, calls, user

LEASE_SECONDS = 1
POINTS = ["before the claim", "after the claim", "inside the bank", "after the charge", "after the output", "at random"]


class Order(NamedTuple):
    id: str
    recovery: str  # also its tenant, so that no sweep reaches another recovery's orders
    point: str
    delay: float  # from the call's issue to a kill at random


def work(url, schema, bank, order):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def reach(point):
        if point == order.point:
            die()
        elif (point, order.point) == ("before the claim", "at random"):
            threading.Timer(order.delay, die).start()
        elif point == "after the output":
            threading.Event().wait()  # for a timer that is still to fire

    def charge(key):
        reach("after the claim")
        id = bank.charge(key, order.id, lambda: reach("inside the bank"))
        reach("after the charge")
        return id

    chat = turnlog.connect(url, schema=schema, tenant=order.recovery).conversation(order.id)
    if order.recovery.startswith("job"):
        chat.append([user(), calls("a")], CHAT)
        reach("before the claim")
        resumable_for = 86_400 if order.recovery == "job-redelivered" else 0
        with chat.job("a", lease_seconds=LEASE_SECONDS, resumable_for=resumable_for) as job:
            job.finish(charge(job.idempotency_key))
            reach("after the output")
    else:
        with chat.turn(lease_seconds=LEASE_SECONDS, claims=True) as turn:
            turn.append([user(), calls("a")], CHAT)
            reach("before the claim")
            turn.record_output("a", charge(turn.start("a").idempotency_key))
            reach("after the output")
