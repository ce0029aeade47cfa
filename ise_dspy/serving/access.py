"""Who may reach the HTTP service. Any page in a browser can send requests to loopback, so that alone is not enough."""

import hmac
import ipaddress
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

OPEN_PATHS = ("/health", "/docs", "/openapi.json")  # They tell nothing, and neither probes nor browsers send a token.


def refusal(status: int, message: str) -> JSONResponse:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"detail": message.encode("utf-8", "replace").decode()}, status, headers)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AccessControl:
    def __init__(self, app: ASGIApp, token: str | None, on_refusal: Callable[[int], None]) -> None:
        self._app, self._on_refusal = app, on_refusal
        self._token = token and token.encode("utf-8", "surrogateescape")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(scope) if scope["type"] == "http" else None
        if refused:
            self._on_refusal(refused.status_code)
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            return refusal(403, "A page from another origin may not call this service. Call it from your server.")
        if not self._token:
            # A page whose own name has been pointed at 127.0.0.1 passes for the same origin.
            wrong_name = "Without --token-env, this service answers only to localhost or a loopback address."
            return None if _names_loopback(host) else refusal(403, wrong_name)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scope["path"] in OPEN_PATHS or (scheme.lower() == b"bearer" and hmac.compare_digest(token, self._token)):
            return None
        return refusal(401, "The token is missing or wrong. Send the header Authorization: Bearer TOKEN.")


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode("latin-1")).hostname or "")
    except ValueError:
        return False
