"""Connections that stall cannot crowd out those that work."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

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
