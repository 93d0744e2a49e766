"""Live turnlog servers: on a thread with an injected clock, or as a real process."""

import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

TURNLOG = [sys.executable, "-m", "turnlog"]


def wait_until(condition, seconds=60):
    """Poll for what another process or thread is about to do, and return the condition's value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


@contextmanager
def serving(app):
    """Serve any ASGI app on a thread, and yield its URL."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=5))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    wait_until(lambda: server.started or not thread.is_alive())
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
        listener.close()


def run_turnlog(*arguments, **options):
    return subprocess.run([*TURNLOG, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


@contextmanager
def server_process(log, *arguments, **options):
    """Run `turnlog serve` on a free port, logging to the path `log`. Yields the process, with its `url`."""
    with log.open("w") as output:
        command = [*TURNLOG, "serve", "--port", "0", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        wait_until(lambda: "http://" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        process.url = re.search(r"http://[\d.]+:\d+", log.read_text())[0]
        assert httpx.get(process.url + "/healthz", timeout=60).status_code == 200
        yield process
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(30)
