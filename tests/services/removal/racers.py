"""The processes of `test_races.py`: `python -m tests.services.removal.racers ROLE URL SCHEMA SEED`."""

import os
import random
import sys
from contextlib import suppress
from itertools import count

import turnlog
from tests.support.chat import CHAT, answer, user
from turnlog.services.removal import erasure
from turnlog.storage import overwrite

SECRET = "annsecret"
MOST_CONVERSATIONS = 25


def copy(store, seed):
    """Fork, hand over, quote and erase for ever. Prints each word that a fork of Bob's has been told is stored."""
    chance = random.Random(seed)
    for number in count():
        ids = [info.id for info in store.conversations(limit=100).conversations if info.last_message_at]
        chat, name = store.conversation(chance.choice(ids)), f"{seed}-{number}"
        with suppress(turnlog.NotFound, turnlog.Conflict, turnlog.Unavailable):
            move = chance.choice(["fork", "give", "quote", "erase"] if len(ids) < MOST_CONVERSATIONS else ["erase"])
            if move == "fork":
                chat.fork(f"fork {name}")
            elif move == "give":
                fork = chat.fork(f"{'kept' if len(ids) < 12 else 'fork'} {name}")
                fork.update(owner="bob")
                fork.append([user(f"bobword{name}.")], CHAT)
                print(fork.id, flush=True)
            elif move == "quote" and chat.info().owner == "ann":
                with chat.turn() as turn:
                    read = turn.transcript(CHAT)  # it has no message if it has just been erased
                    if read.messages and chat.info().owner == "ann":  # what is written once it is Bob's would be his
                        turn.publish(first := read.messages[0]["content"])
                        turn.append([answer(first)], CHAT, expected_version=read.version)
            elif move == "erase" and chat.id.startswith("fork"):
                chat.erase()


def die_in_the_middle(holder, name, calls_left):
    """Be killed inside a transaction, after a function has run so many times."""
    original, calls = getattr(holder, name), count(1)

    def dying(*arguments):
        result = original(*arguments)
        if next(calls) == calls_left:
            os.kill(os.getpid(), 9)
        return result

    setattr(holder, name, dying)


def main(role, url, schema, seed):
    with turnlog.connect(url, schema=schema or None) as store:
        if role == "copy":
            return copy(store, seed)
        die_in_the_middle(overwrite, "_overwrite_events", int(seed))
        die_in_the_middle(erasure, "delete", int(seed))
        return remove(store, role)


def remove(store, role):
    if role == "erase":
        return store.erase(owner="ann")
    for _ in range(5):
        with suppress(turnlog.Unavailable):  # the copiers kept erasing, and the error says to send it again
            return store.conversation("root").redact([SECRET])
    raise AssertionError("The redaction never came to an end.")


if __name__ == "__main__":
    main(*sys.argv[1:])
