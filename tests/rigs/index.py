"""A private package index on loopback, which wants a password."""

import base64
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSWORD = "pl4nted-passw0rd"


@contextmanager
def private_index(wheels, drop_downloads=False, requested=None):
    """Yields its URL, with credentials. With `drop_downloads` it lists the wheels, then cuts every transfer off.

    The names asked for are added to the list `requested`.
    """
    expected = "Basic " + base64.b64encode(f"alice:{PASSWORD}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.strip("/").rpartition("/")[2]
            if requested is not None:
                requested.append(name)
            listed = sorted(wheels.glob(f"{name.replace('-', '_')}-*.whl"))
            if self.headers["Authorization"] != expected:
                self.reply(401, b"")
            elif name.endswith(".whl"):
                self.reply(200, (wheels / name).read_bytes(), cut=drop_downloads)
            else:
                links = "".join(f'<a href="/files/{wheel.name}">{wheel.name}</a>' for wheel in listed)
                self.reply(200 if listed else 404, links.encode())

        def reply(self, status, body, cut=False):
            self.send_response(status)
            self.send_header("Content-Type", "text/html")
            self.send_header("Cache-Control", "max-age=600")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if cut else body)

        def do_HEAD(self):
            self.reply(405, b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://alice:{PASSWORD}@127.0.0.1:{server.server_port}/simple"
        finally:
            server.shutdown()
