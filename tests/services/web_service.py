"""A small JSON server on loopback, for the token endpoint and the registry to stand on."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebService:
    """A subclass's `answer(method, path, headers, body)` gives a status and a JSON value."""

    def __init__(self, tls=None):
        service = self
        self.requests = []

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                service.requests.append((self.command, self.path))
                status, reply = service.answer(self.command, self.path, self.headers, body)
                content = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                if status == 307:
                    self.send_header("Location", reply)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = handle_request  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
