"""One of the processes in test_races.py. It reads a move from each line, and answers it on a line."""

import json
import sys
import time

import turnlog
from turnlog.services.repair.reaper import Reaper


def play(store, chat, move):
    match move:
        case "output":
            return chat.record_output("a", "ch_1").status
        case "abort":
            return chat.abort("a", "cancelled").state
        case "ran" | "not_run":
            return chat.settle("a", ran=move == "ran", output="ch_1" if move == "ran" else None).settled
        case "reconcile":
            return Reaper(store._backend.engine).sweep().failed


if __name__ == "__main__":
    now, (url, schema) = 0, json.loads(sys.argv[1])
    reconcilers = {"charge": lambda call: turnlog.Ran("ch_1")}
    with turnlog.connect(url, schema=schema, clock=lambda: now, reconcilers=reconcilers) as store:
        print('"ready"', flush=True)
        for line in sys.stdin:
            now, conversation, move, delay = json.loads(line)
            time.sleep(delay)
            try:
                print(json.dumps(play(store, store.conversation(conversation), move)), flush=True)
            except turnlog.TurnlogError as error:
                print(json.dumps(error.code), flush=True)
