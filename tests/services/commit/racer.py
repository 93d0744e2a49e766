"""One of the processes in test_races.py. It reads a move from each line, and answers it on a line."""

import json
import sys

import turnlog
from tests.support.chat import CHAT, user
from turnlog.services.operations import leases, turns
from turnlog.services.operations.base import Address
from turnlog.services.repair.reaper import Reaper


def play(store, move, conversation, argument):
    chat = store.conversation(conversation)
    match move:
        case "output":
            return chat.record_output("a", argument).status
        case "claim":
            return chat.start("a").state
        case "append":
            return chat.append([user(argument)], CHAT, idempotency_key=argument).version
        case "begin":
            return turns.begin_turn(store._backend, Address(conversation)) and "began"
        case "heartbeat":
            return leases.heartbeat(store._backend, Address(conversation, argument)) and "renewed"
        case "reap":
            return Reaper(store._backend.engine).sweep().aborted_total


if __name__ == "__main__":
    now = 0
    print('"imported"', flush=True)
    url, schema = json.loads(input())
    with turnlog.connect(url, schema=schema, clock=lambda: now) as store:
        print('"connected"', flush=True)
        for line in sys.stdin:
            now, *request = json.loads(line)
            try:
                print(json.dumps(play(store, *request)), flush=True)
            except turnlog.TurnlogError as error:
                print(json.dumps(error.code), flush=True)
