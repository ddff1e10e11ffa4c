"""A relay on loopback in front of the test server, which can lose connections as a firewall does."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, uri):
        self._server = urlsplit(uri).hostname, urlsplit(uri).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.uri = f"bolt://127.0.0.1:{self._listener.getsockname()[1]}"
        self.links = []
        self.doomed = set()  # links that the server still holds open, and that break when next used
        self.cut_at = None  # bytes; the first link to send them breaks
        self.cut_after = False  # whether those still reach the server
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for end in [self._listener, *(end for link in self.links for end in link)]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                link = self._listener.accept()[0], socket.create_connection(self._server)
                self.links.append(link)
                for end in link:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=(link, end), daemon=True).start()

    def _relay(self, link, source):
        client, server = link
        with suppress(OSError):
            while data := source.recv(65536):
                cut = source is client and self.cut_at is not None and self.cut_at in data
                if cut:
                    self.cut_at = None
                if cut or (source is client and link in self.doomed):
                    client.shutdown(socket.SHUT_RDWR)
                    if cut and self.cut_after:
                        server.sendall(data)
                    return
                (server if source is client else client).sendall(data)
            (server if source is client else client).shutdown(socket.SHUT_RDWR)
