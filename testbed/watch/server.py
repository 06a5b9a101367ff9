"""Serving the page on loopback. Every address starts with a token, which other users lack."""

import hashlib
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from threading import Lock
from typing import Any
from urllib.parse import parse_qs

import msgspec
from plotly.offline import get_plotlyjs

from testbed.core.errors import InputError
from testbed.watch.view import RunView

_HOST = "127.0.0.1"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    # Plotly styles its elements inline.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class WatchServer(ThreadingHTTPServer):
    def __init__(self, view: RunView, port: int = 0) -> None:
        self._view, self._one_at_a_time = view, Lock()
        self.token = secrets.token_urlsafe(24)
        self.files = {x.name: x.read_bytes() for x in (files(__package__) / "page").iterdir()}
        self.files["plotly.js"] = get_plotlyjs().encode()
        try:
            super().__init__((_HOST, port), _Request)
        except OSError as error:
            raise InputError(
                f"--port {port}: {error.strerror}; choose another, or leave it out"
            ) from error

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.server_port}/{self.token}/"

    def state(self, latest: bool, first_device: int) -> bytes:
        """A folder that cannot be read now may be whole again soon, so the page goes on asking."""
        with self._one_at_a_time:
            try:
                return msgspec.json.encode(self._view.now(latest, first_device))
            except (InputError, OSError, UnicodeError) as error:
                text = str(error).encode(errors="replace").decode()
                return msgspec.json.encode({"unreadable": text})


class _Request(BaseHTTPRequestHandler):
    server: WatchServer
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token, slash, name = path.removeprefix("/").partition("/")
        name = name or "index.html"
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._answer(HTTPStatus.FORBIDDEN, b"Open the whole address that `testbed watch` gave.")
        elif not slash:
            self._answer(HTTPStatus.FOUND, Location=f"/{token}/")
        elif name == "state":
            self._state({key: values[-1] for key, values in parse_qs(query).items()})
        elif name in self.server.files:
            self._answer(HTTPStatus.OK, self.server.files[name], _TYPES[name.rpartition(".")[2]])
        else:
            self._answer(HTTPStatus.NOT_FOUND)

    def handle(self) -> None:
        with suppress(ConnectionError):  # A tab was closed.
            super().handle()

    def log_message(self, format: str, *arguments: Any) -> None:
        """A request's line holds the token."""

    def _state(self, asked: dict[str, str]) -> None:
        try:
            first_device = max(int(asked.get("device", 0)), 0)
        except ValueError:
            self._answer(HTTPStatus.BAD_REQUEST)
            return
        state = self.server.state(asked.get("rounds") == "latest", first_device)
        tag = f'"{hashlib.sha256(state).hexdigest()[:32]}"'
        if self.headers["If-None-Match"] == tag:
            self._answer(HTTPStatus.NOT_MODIFIED)
        else:
            self._answer(HTTPStatus.OK, state, "application/json", ETag=tag)

    def _answer(
        self, status: HTTPStatus, body: bytes = b"", kind: str = "text/plain", **more: str
    ) -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | own | more).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
