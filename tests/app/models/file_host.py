"""A folder served on loopback, as an operator would host a model."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit


@dataclass
class FileHost:
    url: str = ""
    requests: list[str] = field(default_factory=list)
    breaks_off: str | None = None
    """The file whose download ends half-way."""


@contextmanager
def hosting(folder: Path) -> Iterator[FileHost]:
    """Files are under `/files`, and `/moved` redirects there."""
    host = FileHost()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            host.requests.append(self.path)
            prefix, _, name = urlsplit(self.path).path.rpartition("/")
            if prefix == "/moved":
                self.send_response(302)
                self.send_header("Location", f"/files/{name}")
                self.end_headers()
            elif prefix == "/files" and (folder / name).is_file():
                body = (folder / name).read_bytes()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body[: len(body) // 2] if name == host.breaks_off else body)
            else:
                self.send_error(404)

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        host.url = f"http://127.0.0.1:{server.server_port}/files"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            server.shutdown()
