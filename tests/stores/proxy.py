"""A proxy in front of a loopback server, which can answer chosen requests with an error.

It is a process of its own, because pyarrow makes some requests while it holds the GIL.
"""

import contextlib
import http.client
import http.server
import json
import subprocess
import sys
import threading


class Proxy:
    def __init__(self, address):
        self.address = address

    def fail(self, numbers=(), status=403):
        """Fail the coming requests with these numbers. Return the requests since the last call."""
        with contextlib.closing(http.client.HTTPConnection(self.address)) as connection:
            connection.request("POST", "/_fail", json.dumps([list(numbers), status]))
            return json.load(connection.getresponse())


@contextlib.contextmanager
def proxy_to(address):
    command = [sys.executable, "-I", __file__, address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Proxy(process.stdout.readline().strip())
        finally:
            process.kill()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_expect_100(self):
        # pyarrow's Azure client loses its place when the answer comes right behind a "Continue".
        return self.headers.get("Content-Length", "0") == "0" or super().handle_expect_100()

    def answer(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with server.lock:
            if self.path == "/_fail":
                seen, server.seen = server.seen, []
                server.failing, server.status = json.loads(body)
                return self.reply(200, [], json.dumps(seen).encode())
            is_failing = len(server.seen) in server.failing
            server.seen.append(f"{self.command} {self.path}")
        if is_failing:
            return self.reply(server.status, [], b"" if self.command == "HEAD" else b"Refused")
        with contextlib.closing(http.client.HTTPConnection(server.target)) as connection:
            connection.request(self.command, self.path, body or None, dict(self.headers))
            response = connection.getresponse()
            return self.reply(response.status, response.getheaders(), response.read())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def reply(self, status, headers, body):
        self.send_response_only(status)
        kept = {name.lower(): value for name, value in headers}
        for name in ("transfer-encoding", "connection"):
            kept.pop(name, None)
        for name, value in {"content-length": len(body), **kept}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    http.server.ThreadingHTTPServer.request_queue_size = 128
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.target, server.lock = sys.argv[1], threading.Lock()
        server.seen, server.failing = [], []
        server.handle_error = lambda *_: None  # Clients hang up on downloads.
        print(f"127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
