"""Tools for both frameworks, and ways to look at the log."""

import asyncio
import base64
import json
import threading
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio

UNKNOWN = "The outcome is unknown"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
NOT_RUN = "The tool was not run"


class Shop:
    def __init__(self):
        self.ran = []
        self.released = asyncio.Event()

    async def charge(self) -> str:
        """Charge the card."""
        self.ran.append("charge")
        return "charged 42"

    async def hang(self) -> str:
        """Take a long time."""
        self.ran.append("hang")
        await self.released.wait()
        return "hang finished"

    async def refund(self) -> str:
        """Refund the order."""
        self.ran.append("refund")
        return "refunded"


def states(store, conversation_id=None):
    return {call.name: call.state for call in store.calls(conversation_id=conversation_id).calls}


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await asyncio.sleep(0.01)


async def hanging(store, run):
    """Start a run, and wait until `charge` is stored and `hang` runs."""
    task = asyncio.create_task(run)
    await until(lambda: task.done() or states(store) == {"charge": "answered", "hang": "running"})
    assert not task.done(), task.result()
    return task


def everything_stored(store):
    return repr([store.conversation(each.id).events() for each in store.conversations().conversations])


def texts(chat):
    return [message["content"] for message in chat.transcript("openai-chat").messages]


@contextmanager
def replying(*replies):
    """A loopback provider that gives these replies in turn. Yields its URL, and the requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            reply = replies[len(requests) - 1]
            status, body = reply if isinstance(reply, tuple) else (200, reply)
            data = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(data)))
            if status == 400:
                self.send_header("x-amzn-errortype", "ValidationException")
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@asynccontextmanager
async def stalling_model(text):
    """A provider that streams some text and then stalls. Yields its URL, and an event that is set by then."""
    stalled, writers = asyncio.Event(), []

    async def serve(reader, writer):
        writers.append(writer)
        await reader.readuntil(b"\r\n\r\n")
        if text:
            chunk = {"id": "1", "model": "mock", "choices": [{"index": 0, "delta": {"content": text}}]}
            writer.write(
                f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: {json.dumps(chunk)}\n\n".encode()
            )
        stalled.set()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", stalled
        for writer in writers:
            writer.close()
