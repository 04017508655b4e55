"""What every request passes through: the access check, error replies, headers and counting."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from time import perf_counter

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from uq_core.errors import InputError
from uq_serve.limits import Refusal
from uq_serve.monitoring.metrics import ServiceMetrics
from uq_serve.web.access import check_local, check_token

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_ADVICE = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}


def error_reply(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    content = json.dumps({"error": message[:2000]})
    return Response(content, status, headers or _ADVICE.get(status), "application/json")


@dataclass(eq=False)
class Gate:
    app: ASGIApp
    token: str | None
    public: Collection[str]  # the paths that tell nothing about the run
    metrics: ServiceMetrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start = perf_counter()

        async def reply(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                # Only known routes become labels, or any client could grow the metrics.
                route = getattr(scope.get("route"), "path", "other")
                self.metrics.count_request(route, message["status"], perf_counter() - start)
            await send(message)

        public = scope["path"] in self.public
        try:
            if self.token is None:
                check_local(Headers(scope=scope), linkable=public)
            elif not public:
                check_token(Headers(scope=scope), self.token)
            await self.app(scope, receive, reply)
        except (Refusal, InputError) as error:
            status = error.status if isinstance(error, Refusal) else 422
            await error_reply(status, str(error))(scope, receive, reply)
        except Exception:
            self.metrics.count_request("other", 500, perf_counter() - start)
            raise
