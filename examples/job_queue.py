"""A tool that a huey worker runs. Its first attempt fails after the charge, and the retry charges nothing more.

pip install huey
python examples/job_queue.py

It starts a consumer process, and leaves queue.db, chat.db and bank.db in the working directory.
"""

import os
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from functools import cache
from pathlib import Path

from huey import SqliteHuey

import turnlog

FORMAT = "openai-chat"
CALL = {"id": "call_1", "type": "function", "function": {"name": "charge", "arguments": '{"cents": 4200}'}}

huey = SqliteHuey(filename="queue.db")


@cache
def store() -> turnlog.Store:
    return turnlog.connect("sqlite:///chat.db")  # on first use, and so after a consumer has forked


def charge(cents: int, key: str) -> str:
    """A mock bank, which loses its answer to the first request under each key."""
    with closing(sqlite3.connect("bank.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS charges (key TEXT PRIMARY KEY, cents INTEGER)")
        is_new = db.execute("INSERT OR IGNORE INTO charges VALUES (?, ?)", (key, cents)).rowcount
    print(f"The bank got the key {key}", "and charged." if is_new else "again.", flush=True)
    if is_new:
        raise TimeoutError("The bank did not answer.")
    return f"Charged {cents} cents."


@huey.task(name="run_charge", retries=3)
def run_charge(conversation_id: str, key: str) -> None:
    try:
        with store().conversation(conversation_id).job(key) as job:
            job.finish(charge(job.call.parse_arguments()["cents"], job.idempotency_key))
    except (turnlog.AlreadyAnswered, turnlog.AlreadyAborted, turnlog.CallExpired):
        pass  # nothing is left to do


def main() -> None:
    chat = store().conversation(f"order-{uuid.uuid4()}")
    with chat.turn() as turn:
        messages = [{"role": "user", "content": "Pay."}, {"role": "assistant", "tool_calls": [CALL]}]
        (call,) = turn.append(messages, FORMAT, detached=["call_1"]).detached
        run_charge(chat.id, call.key)
        print("The model reads:", turn.transcript(FORMAT).messages[-1]["content"], flush=True)

    deadline = time.monotonic() + 120
    while chat.call(call.key).closed_at is None:
        if time.monotonic() > deadline:
            sys.exit("No worker has finished the job.")
        time.sleep(0.1)
    print("Later it reads:", chat.transcript(FORMAT).messages[-1]["content"])


if __name__ == "__main__":
    import job_queue  # under the name by which the consumer knows this module's task

    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "huey.bin.huey_consumer", "job_queue.huey", "--quiet", "--max-delay", "0.2"]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}) as consumer:
        try:
            job_queue.main()
        finally:
            consumer.terminate()
