"""A TCP proxy on loopback that can go slow or silent, as a broken network does."""

import contextlib
import socket
import threading
import time


class Proxy:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.is_cut, self.bytes_per_s = False, None

    def forward_to(self, port):
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client, port), daemon=True).start()

    def _serve(self, client, port):
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", port)) as server,
        ):
            threading.Thread(target=self._pump, args=(server, client), daemon=True).start()
            self._pump(client, server)

    def _pump(self, source, sink):
        has_lost_bytes = False
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                has_lost_bytes |= self.is_cut
                if not has_lost_bytes:
                    sink.sendall(data)
                if rate := self.bytes_per_s:
                    time.sleep(len(data) / rate)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
