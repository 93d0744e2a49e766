"""Figures of a real server process: its rate of appends, and its memory."""

import asyncio
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter

import orjson
from fastapi import FastAPI

from benchmarks.peers.workload import FORMAT, TURN, history
from tests.support.postgres import free_port
from tests.support.servers import server_process, wait_until

CONNECTIONS = 8
ROUNDS = 5

bare = FastAPI()


@bare.post("/v1/conversations/{id}/messages")
def bare_handler(id: str):
    return {"version": 1}


def append_rate(new_place, appends):
    """Return requests a second for turnlog and for a handler that does nothing, each on one uvicorn worker."""
    messages = history(1000 + ROUNDS * appends)
    rates = {"turnlog": [], "bare": []}
    with _turnlog(new_place()) as (_, port), _bare() as bare_port:
        _send(port, [[_append(f"http-{c}", messages[:1000])] for c in range(CONNECTIONS)])
        for start in range(1000, len(messages), appends):
            part = messages[start : start + appends]
            requests = [[_append(f"http-{c}", [message]) for message in part] for c in range(CONNECTIONS)]
            rates["turnlog"].append(_send(port, requests))
            rates["bare"].append(_send(bare_port, requests))
    return {name: median(each) for name, each in rates.items()}


def memory(new_place, conversations):
    """Return a default server's peak resident bytes, after a turn was appended to each conversation and read back."""
    turn = history(TURN)

    def requests(connection):
        for number in range(connection, conversations, CONNECTIONS):
            yield _append(f"touched-{number}", turn)
            yield _request(f"GET /v1/conversations/touched-{number}/transcript?format={FORMAT}")

    with _turnlog(new_place()) as (process, port):
        _send(port, [requests(connection) for connection in range(CONNECTIONS)])
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


@contextmanager
def _turnlog(place):
    with tempfile.TemporaryDirectory() as folder, server_process(Path(folder) / "log", "--db", place.url) as process:
        yield process, int(process.url.rpartition(":")[2])


@contextmanager
def _bare():
    port = free_port()
    options = ["--port", str(port), "--no-access-log", "--no-server-header", "--log-level", "error"]
    with subprocess.Popen([sys.executable, "-m", "uvicorn", f"{__name__}:bare", *options]) as process:
        try:
            wait_until(lambda: _answers(port))
            yield port
        finally:
            process.terminate()


def _answers(port):
    try:
        return _send(port, [[_append("probe", [])]])
    except ConnectionError:
        return False


def _append(conversation, messages):
    body = orjson.dumps({"format": FORMAT, "messages": messages})
    return _request(f"POST /v1/conversations/{conversation}/messages", body)


def _request(line, body=b""):
    head = (
        f"{line} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def _send(port, connections):
    """Send each connection's requests in turn, and return the rate. An HTTP library would be the bottleneck."""

    async def one(requests):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        sent = 0
        for request in requests:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            assert head.startswith(b"HTTP/1.1 200"), body
            sent += 1
        writer.close()
        return sent

    async def every():
        began = perf_counter()
        return sum(await asyncio.gather(*map(one, connections))) / (perf_counter() - began)

    return asyncio.run(every())
