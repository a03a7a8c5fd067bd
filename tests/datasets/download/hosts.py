"""Servers on loopback, and archives for them to serve."""

import collections
import contextlib
import http.server
import io
import tarfile
import threading
import zipfile


class Handler(http.server.BaseHTTPRequestHandler):
    """A file is its bytes, or a function from the request to a status, headers and a body."""

    def do_GET(self):
        server = self.server
        server.requests[self.path] += 1
        fault = server.faults.pop(0) if server.faults else None
        file = server.files.get(self.path, server.files.get(self.path.partition("?")[0]))
        if callable(file):
            status, headers, body = file(self)
        else:
            status, headers, body = 404 if file is None else 200, {}, file or b""
        self.send_response(fault if isinstance(fault, int) else status)
        for name, value in ({"Content-Length": len(body)} | server.extra_headers | headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:1] if fault == "cut" else body)
        if fault == "stall":
            self.rfile.read()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def http_server(tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        if tls is not None:
            running.socket = tls.wrap_socket(running.socket, server_side=True)
        running.files, running.faults, running.extra_headers = {}, [], {}
        running.requests = collections.Counter()

        def serve(name, data):
            running.files[f"/{name}"] = data
            return f"http{'s' if tls else ''}://127.0.0.1:{running.server_port}/{name}"

        running.serve = serve
        thread = threading.Thread(target=running.serve_forever, args=[0.005])
        thread.start()
        try:
            yield running
        finally:
            running.shutdown()
            thread.join()


def tar_of(members, mode="w:gz"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                entry.type, entry.linkname = content
                archive.addfile(entry)
            else:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def zip_of(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()
