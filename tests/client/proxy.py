"""A loopback proxy in front of a live server, which fails as a network or a load balancer does."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

CUT_AFTER_COMMIT = "cut"


class Proxy(ThreadingHTTPServer):
    """`fault(request)` returns None to pass a request on, `CUT_AFTER_COMMIT`, or a (status, headers, body)."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = httpx.Client(base_url=upstream, timeout=60)
        self.fault = lambda request: None
        self.requests = []  # (path, headers, the client's port)

    def fail_with(self, *faults):
        left = list(faults)
        self.fault = lambda request: left.pop(0) if left else None

    def cut_each_write_once(self):
        def fault(request):
            key = request.headers["idempotency-key"]
            return CUT_AFTER_COMMIT if key and self.keys.count(key) == 1 else None

        self.fault = fault

    @property
    def keys(self):
        return [headers["idempotency-key"] for _, headers, _ in self.requests]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        self.upstream.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.requests.append((self.path, self.headers, self.client_address[1]))
        fault = self.server.fault(self)
        if fault in (None, CUT_AFTER_COMMIT):
            passed = {name: self.headers[name] for name in ("content-type", "idempotency-key") if self.headers[name]}
            answer = self.server.upstream.request(self.command, self.path, content=body, headers=passed)
            if fault:
                self.close_connection = True
                return
            fault = answer.status_code, {"content-type": answer.headers["content-type"]}, answer.content
        status, headers, content = fault
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def log_message(self, *arguments):
        pass
