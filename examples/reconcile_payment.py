"""A worker dies just after its charge. A reconciler finds the charge, so the model never reads "unknown".

python examples/reconcile_payment.py
"""

import multiprocessing
import os
import sqlite3
from contextlib import closing
from tempfile import TemporaryDirectory

import turnlog

FORMAT = "openai-chat"
CALL = {"id": "call_1", "type": "function", "function": {"name": "charge", "arguments": '{"cents": 4200}'}}


class Bank:
    """Stands in for a payment provider. A key is used once: by a charge, or by being voided."""

    def __init__(self, path: str) -> None:
        self.path = path

    def charge(self, key: str, cents: int) -> int | None:
        return self._use(key, cents)

    def find_or_void(self, key: str) -> int | None:
        return self._use(key, None)

    def _use(self, key: str, cents: int | None) -> int | None:
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS charges (key TEXT PRIMARY KEY, cents INTEGER)")
            db.execute("INSERT OR IGNORE INTO charges VALUES (?, ?)", (key, cents))
            return db.execute("SELECT cents FROM charges WHERE key = ?", (key,)).fetchone()[0]


def die_during_a_charge(url: str, bank: Bank, order: str, charges: bool) -> None:
    with turnlog.connect(url) as store, store.conversation(order).turn(lease_seconds=1, claims=True) as turn:
        turn.append([{"role": "user", "content": "Pay."}, {"role": "assistant", "tool_calls": [CALL]}], FORMAT)
        call = turn.start("call_1")
        if charges:
            bank.charge(call.idempotency_key, call.parse_arguments()["cents"])
        os._exit(1)  # no clean-up runs, as with SIGKILL


def main(folder: str) -> None:
    url, bank = f"sqlite:///{folder}/chat.db", Bank(f"{folder}/bank.db")

    def find_charge(call: turnlog.Call) -> turnlog.Ran | turnlog.NotRun:
        cents = bank.find_or_void(call.idempotency_key)
        return turnlog.NotRun() if cents is None else turnlog.Ran(f"Charged {cents} cents.")

    with turnlog.connect(url, reconcilers={"charge": find_charge}) as store:
        for order, charges in [("died-after", True), ("died-before", False)]:
            spawning = multiprocessing.get_context("spawn")
            worker = spawning.Process(target=die_during_a_charge, args=(url, bank, order, charges))
            worker.start()
            worker.join()
            with store.conversation(order).turn(on_busy="wait") as turn:
                print(f"{order}: {turn.transcript(FORMAT).messages[-1]['content']}")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(temporary)
