"""Rescue many stuck threads in a PostgreSQL checkpointer: `python -m benchmarks.frameworks.rescue [THREADS]`.

A real graph gets each thread stuck, with one tool finished and one not. The command then runs as a process of its own,
and each thread takes a new message. TURNLOG_TEST_POSTGRES names a server; without it, one is started.
"""

import os
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack

import psycopg
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.rows import dict_row

from tests.support.offline import stay_offline
from tests.support.postgres import PostgresServer
from tests.support.stuck_graph import build, config


def run_command(url, schema):
    """Gives the command's last line, its seconds, and its peak resident memory in MiB."""
    command = [sys.executable, "-m", "turnlog", "rescue", "langgraph", url, "--schema", schema, "--older-than", "0s"]
    began = time.monotonic()
    # A child's peak counts its parent's memory at the fork, so a small process stands between the two.
    peak = "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss"
    meter = f"import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print({peak})"
    done = subprocess.run([sys.executable, "-c", meter, *command], stdout=subprocess.PIPE, text=True, check=True)
    *_, summary, kibibytes = done.stdout.splitlines()
    return summary, time.monotonic() - began, int(kibibytes) / 1024


def measure(url, threads):
    schema = f"rescue_{secrets.token_hex(6)}"
    with psycopg.connect(url, autocommit=True, row_factory=dict_row, options=f"-c search_path={schema}") as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            saver = PostgresSaver(connection)
            saver.setup()
            graph = build(checkpointer=saver)
            for thread in range(threads):
                try:
                    graph.invoke({"messages": ["call charge crash"]}, config(thread))
                except ConnectionError:
                    continue
            first, seconds, peak = run_command(url, schema)
            again, *_ = run_command(url, schema)
            answered = 0
            for thread in range(threads):
                messages = graph.invoke({"messages": ["Was I charged?"]}, config(thread))["messages"]
                charged, crashed = (message.text for message in messages if isinstance(message, ToolMessage))
                answered += charged == "charged 42" and "unknown" in crashed and messages[-1].text == "Done."
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")
    print(f"| {threads:,} | {seconds:.1f} s | {peak:.0f} MiB | {first} | {again} | {answered:,} |", flush=True)
    return answered == threads


def main():
    stay_offline()
    threads = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with ExitStack() as stack:
        url = os.environ.get("TURNLOG_TEST_POSTGRES") or stack.enter_context(PostgresServer(fsync=True)).url
        print("| Stuck threads | Time | Peak memory | First run | Second run | Took a new message, with the charge |")
        print("|---" * 6 + "|")
        for size in (max(threads // 100, 1), threads):
            if not measure(url, size):
                sys.exit("A thread was not rescued.")


if __name__ == "__main__":
    main()
