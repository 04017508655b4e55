"""The socket and the web server."""

import socket

import uvicorn
from starlette.types import ASGIApp

from uq_core.errors import InputError
from uq_serve.limits import Limits
from uq_serve.web.connection import Connection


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
