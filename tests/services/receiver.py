"""A local endpoint that records what is posted to it, and answers as a test tells it to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()


class Receiver:
    def __init__(self):
        self.requests, self.taken = [], []  # Each attempt, and the bodies answered with 200.
        self.script, self.otherwise = [], 200  # Answers: a status, (status, headers) or HANG.
        self.released, self._is_closed = threading.Event(), False  # Ends each HANG with a 200.
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                receiver._answer(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._is_closed = True
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        answer = self.script.pop(0) if self.script else self.otherwise
        self.requests.append((request.path, request.headers, body))
        if answer is HANG:
            self.released.wait()
            answer = 200
            if self._is_closed:
                return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status == 200:
            self.taken.append(body)
        request.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            request.send_header(name, value)
        request.end_headers()
