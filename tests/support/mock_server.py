"""An OpenAI-compatible server on loopback that says what a test tells it to."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

DROP = object()  # The connection is closed with no reply, or in a stream with no end.


class Status(NamedTuple):
    code: int
    message: str = "no"
    headers: tuple = ()


def says(content, finish="stop", **more):
    """A reply. A string stands for one."""
    choice = {"message": {"content": content, **more}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 9}}


class MockServer(ThreadingHTTPServer):
    """`answer(body)` gives a reply, a `Status` or `DROP`, or the pieces of a stream."""

    request_queue_size = 128

    def __init__(self, answer, owner, models):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer, self.owner, self.models = answer, owner, models
        self.bodies, self.headers, self.hung_up = [], [], threading.Event()

    def handle_error(self, request, address):
        self.hung_up.set()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.headers.append(self.headers)
        cards = [{"id": each, "owned_by": self.server.owner} for each in self.server.models]
        self._send({"data": cards} if self.path == "/v1/models" and cards else Status(404))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/completions"):
            return self._send(Status(404))
        if body.get("max_tokens") == 1 and body["messages"][-1]["content"] == "Hi":  # a probe
            return self._send(says(""))
        self.server.headers.append(self.headers)
        self.server.bodies.append(body)
        reply = self.server.answer(body)
        if body.get("stream") and not isinstance(reply, Status):
            self._stream(reply)
        elif reply is not DROP:
            self._send(says(reply) if isinstance(reply, str) else reply)

    def _send(self, reply):
        status = reply if isinstance(reply, Status) else Status(200)
        data = {"error": {"message": status.message}} if status is reply else reply
        self.send_response(status.code)
        for name, value in [*status.headers, ("Content-Type", "application/json")]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def _stream(self, pieces):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for piece in pieces:
            if piece is DROP:
                return
            self._event({"delta": {"content": piece} if isinstance(piece, str) else piece})
        self._event({"delta": {}, "finish_reason": "stop"})

    def _event(self, choice):
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())


@contextlib.contextmanager
def mock_server(answer, owner="someone", models=("model",)):
    """`answer` may also be a list, of which each request gets the next."""
    if isinstance(answer, list):
        replies = iter(answer)
        answer = lambda body: next(replies)  # noqa: E731
    with MockServer(answer, owner, models) as server:
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
