"""Somebody's HTTP endpoint, on loopback, which checks signatures with the standard's own library."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + "c2VjcmV0" * 4


class Receiver:
    """`answer(payload)` gives a status, a body and headers. While `awake` is clear, every request hangs."""

    def __init__(self):
        self.answer = lambda payload: (204, b"", {})
        self.requests = []  # the id and the payload of each that was signed
        self.taken = []  # the payloads that got a 2xx
        self.awake = threading.Event()
        self.awake.set()
        self.port = 0
        self.up()
        self.url = f"http://127.0.0.1:{self.port}/hook"

    def up(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                payload = Webhook(SECRET).verify(self.rfile.read(int(self.headers["content-length"])), self.headers)
                receiver.requests.append((self.headers["webhook-id"], payload))
                if not receiver.awake.is_set():
                    receiver.awake.wait()
                    return
                status, body, headers = receiver.answer(payload)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                if status < 300:
                    receiver.taken.append(payload)
                self.send_response(status)
                for name, value in {**headers, "content-length": len(body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler, bind_and_activate=False)
        self._server.request_queue_size = 64
        self._server.server_bind()
        self._server.server_activate()
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def down(self):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()
