"""A provider on loopback that records what it is sent, and answers as a test tells it."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        request = Received(self.command, self.path, self.headers, self.read_body())
        self.server.requests.append(request)
        self.server.answer(request, self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_any

    def read_body(self):
        if "transfer-encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def reply(self, body, status=200, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        sent = {"content-type": "application/json", "content-length": len(data), **(headers or {})}
        self.begin(status, sent)
        if self.command != "HEAD":
            self.wfile.write(data)

    def stream(self, chunks, headers=None, finish=True):
        """Sends each chunk as the iterable gives it. Without `finish`, dies after the last."""
        sent = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self.begin(200, {**sent, **(headers or {})})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n" if finish else b"")
        self.close_connection = not finish

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class MockUpstream(ThreadingHTTPServer):
    """Set `answer(request, connection)` to script it."""

    request_queue_size = 256
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Connection)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda request, connection: connection.reply({"ok": True})

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # Tests hang up on it on purpose.


def events(*payloads):
    """Server-sent events, named as Anthropic and the Responses API name theirs."""
    for payload in payloads:
        name = f"event: {payload['type']}\n" if "type" in payload else ""
        yield f"{name}data: {json.dumps(payload)}\n\n".encode()
