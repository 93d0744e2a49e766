"""Measure an append on a Citus cluster beside one on plain PostgreSQL. Each gets a schema, which is dropped again."""

import argparse
import secrets
from contextlib import ExitStack, closing
from statistics import median
from time import perf_counter

import turnlog
from benchmarks.peers.places import Place
from tests.support.chat import CHAT, user
from tests.support.postgres import has_citus
from turnlog.storage.connect import open_prepared

BLOCK = 20  # appends before the other database has its go


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plain", help="the URL of a PostgreSQL without Citus")
    parser.add_argument("coordinator", help="the URL of a Citus coordinator")
    parser.add_argument("--appends", type=int, default=1000)
    options = parser.parse_args()
    if has_citus(options.plain) or not has_citus(options.coordinator):
        parser.error("the second database must have Citus, and the first must not")
    schema, chats = f"bench_{secrets.token_hex(4)}", {}
    with ExitStack() as stack:
        for name, url in (("PostgreSQL", options.plain), ("Citus", options.coordinator)):
            stack.callback(Place(url).sql, f"DROP SCHEMA IF EXISTS {schema} CASCADE")
            if name == "Citus":
                with closing(open_prepared(url, migrate=True, schema=schema)) as database:
                    database.distribute()
            chats[name] = stack.enter_context(turnlog.connect(url, schema=schema)).conversation("ticket-42")
        times = {name: [] for name in chats}
        for _ in range(options.appends // BLOCK):
            for name, chat in chats.items():
                for _ in range(BLOCK):
                    began = perf_counter()
                    chat.append([user()], CHAT)
                    times[name].append(perf_counter() - began)
    for name, each in times.items():
        print(f"{name}: median {median(each) * 1000:.2f} ms, fastest {min(each) * 1000:.2f} ms")


if __name__ == "__main__":
    main()
