"""The HTTP host behind `fixtures/vsm.toml`, which remembers every request that reaches it."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class CountingHost(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # The idempotency key of each request, by its token.
        self.arrivals: dict[str, list[str]] = defaultdict(list)
        # Runs after a request has been counted and before it is answered.
        self.meanwhile: Callable[[], object] = lambda: None
        # Gives the answer's body, for a token.
        self.answer: Callable[[str], str] = lambda token: ""
        self._called_off: set[str] = set()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def counts(self) -> dict[str, int]:
        with self._lock:
            return {token: len(keys) for token, keys in self.arrivals.items()}

    def has_performed(self, token: str) -> bool:
        """What an operator asks before `vsm resolve`. A no holds even if the request is still on its way."""
        with self._lock:
            if token not in self.arrivals:
                self._called_off.add(token)
            return token in self.arrivals

    def count(self, token: str, key: str) -> None:
        with self._lock:
            if token not in self._called_off:
                self.arrivals[token].append(key)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A killed server leaves half a request or a closed connection, which is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: CountingHost

    def do_POST(self) -> None:
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.count(arguments["token"], self.headers["Idempotency-Key"])
        self.server.meanwhile()
        body = self.server.answer(arguments["token"]).encode()
        self.send_response(200 if body else 204)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
