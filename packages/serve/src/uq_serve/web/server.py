"""The socket and the web server, where connections that stall cannot crowd out those that work."""

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from uq_core.errors import InputError
from uq_serve.limits import MOST_CONNECTIONS, Limits


class Connection(H11Protocol):
    """Uvicorn sets no time limit on a request's headers, nor on taking a reply."""

    stall_seconds = Limits.stall_seconds
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Where there are too many, the one that has kept the service waiting longest must go."""
        super().connection_made(transport)
        self._watch()
        if len(self.connections) > MOST_CONNECTIONS:
            waiting = [c for c in self.connections if isinstance(c, Connection) and c._on_client]
            min(waiting, key=lambda connection: connection._since)._drop()

    def on_response_complete(self) -> None:
        """The time for the next request's headers starts here."""
        super().on_response_complete()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop watching."""
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    @property
    def _on_client(self) -> bool:
        """Whether the next move is the client's. A body has its own limit, in the application."""
        between = self.cycle is None or self.cycle.response_complete
        return between or self.transport.get_write_buffer_size() > 0

    def _watch(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._since = self.loop.time()
        self._unsent = self.transport.get_write_buffer_size()
        self._timer = self.loop.call_later(self.stall_seconds, self._check)

    def _check(self) -> None:
        if self._on_client and self.transport.get_write_buffer_size() >= self._unsent:
            self._drop()
        else:
            self._watch()

    def _drop(self) -> None:
        self.connections.discard(self)  # at once, since many may connect before it has closed
        self.transport.abort()


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Return a listening socket and its URL."""
    host = "127.0.0.1" if host == "localhost" else host  # whatever the hosts file says
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or "
            "--host."
        ) from None
    # Connections inherit this. Without it, a small reply waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = f"[{host}]" if ":" in host else host
    return listener, f"http://{shown}:{listener.getsockname()[1]}"


def web_server(app: ASGIApp, limits: Limits) -> uvicorn.Server:
    """Return the server, whose `run` takes a list of listening sockets."""
    config = uvicorn.Config(
        app,
        http=type("Connection", (Connection,), {"stall_seconds": limits.stall_seconds}),
        log_level="warning",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)
