"""One exchange with a server over HTTP. lm15 writes and reads each dialect."""

import asyncio
import threading
import time
from typing import Any
from urllib.parse import quote

from dspy import lm15

from ise_dspy.errors import InputError, OutageError
from ise_dspy.models.endpoint import Endpoint
from ise_dspy.models.faults import Fault, Kind
from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.models.transports import AsyncTransport, Transport, deadline
from ise_dspy.models.vendored import (
    ConnectError,
    ConnectTimeout,
    HttpResponse,
    TransportError,
)
from ise_dspy.models.waiting import await_, on_loop

MAX_CONNECTIONS = 1024


class Unreachable(OutageError):
    """Nothing listens at an address that has never answered. No request was sent, and waiting will not help."""


class Wire:
    def __init__(self, model: str, route: str, name: str, endpoint: Endpoint, *, timeout: float) -> None:
        self._model, self._route, self._name, self._endpoint, self._timeout = model, route, name, endpoint, timeout
        self._has_answered = False
        renew_in_every_process(self)

    def renew(self) -> None:
        self._dialects: dict[str | None, Any] = {}  # Each has its own connections.
        self._async_transports: dict[asyncio.AbstractEventLoop, Any] = {}
        self._lock = threading.Lock()

    @property
    def address(self) -> str | None:
        """Where requests really go. For a cloud, lm15 works that out from variables and files of its own."""
        if self._endpoint.address is None:
            self._endpoint.address = self._new_dialect(None).base_url
        return self._endpoint.address

    def dialect(self) -> Any:
        """lm15's reader and writer for this provider, holding the key as it is now."""
        key = self._endpoint.key(self._model)
        with self._lock:
            if key not in self._dialects:
                self._dialects[key] = self._new_dialect(key, self.address)
            return self._dialects[key]

    def exchange(self, dialect: Any, request: lm15.Request, *, stream: bool) -> HttpResponse:
        sent = dialect.build_request(request, stream=stream)
        if own := self._endpoint.headers:
            replaced = {name.lower() for name in own}
            sent.headers = [*(pair for pair in sent.headers if pair[0].lower() not in replaced), *own.items()]
        if version := self._endpoint.api_version:  # Azure's dated API names the deployment in its path.
            path = f"/deployments/{quote(self._name, safe='')}/chat/completions?api-version={quote(version, safe='')}"
            sent.url = sent.url.removesuffix("/v1/chat/completions") + path
        try:
            answer = await_(self._send_async(sent)) if on_loop() else self._send(dialect, sent)
        except (lm15.TransportError, TransportError, TimeoutError) as error:
            cause = error.__cause__ if isinstance(error, lm15.TransportError) else error
            said = self._endpoint.quote(str(cause or error) or "timed out")
        else:
            self._has_answered = True
            return answer
        if not isinstance(cause, ConnectError):
            raise Fault(Kind.PASSING, "no reply within --request-timeout" if "timed out" in said else said).billed()
        if self._has_answered or isinstance(cause, ConnectTimeout):
            raise Fault(Kind.PASSING, said, sent=False)
        raise Unreachable(f"Cannot reach {self._model}: {said}. Check that the server is running, and --api-base.")

    def _send(self, dialect: Any, request: Any) -> HttpResponse:
        deadline.set(time.monotonic() + self._timeout)
        return dialect._send(request)

    async def _send_async(self, request: Any) -> HttpResponse:
        request.read_timeout = request.write_timeout = None  # lm15 would start a task to time each read.
        async with asyncio.timeout(self._timeout), self._async_transport().stream(request) as answer:
            return HttpResponse(answer.status, answer.reason, answer.headers, await answer.read())

    def _async_transport(self) -> Any:
        """Connections belong to the loop that opened them."""
        loop = asyncio.get_running_loop()
        with self._lock:
            if loop not in self._async_transports:
                living = {other: one for other, one in self._async_transports.items() if not other.is_closed()}
                untimed = dict.fromkeys(["read_timeout", "write_timeout", "pool_timeout"])
                self._async_transports = living | {loop: AsyncTransport(**self._connections(), **untimed)}
            return self._async_transports[loop]

    def _connections(self) -> dict[str, Any]:
        return {
            "connect_timeout": min(self._timeout, 10),
            "max_connections": MAX_CONNECTIONS,
            "trust_env": not self._endpoint.nearby,
        }

    def _new_dialect(self, key: str | None, address: str | None = None) -> Any:
        transport = Transport(write_timeout=self._timeout, **self._connections())
        try:
            config = lm15.RouterConfig(
                api_keys={self._route: key or "no-key"},  # Given none, lm15 would read OPENAI_API_KEY.
                base_urls={self._route: address} if address else None,
                providers=tuple(entry.definition for entry in lm15.registered_providers()),
                transport=transport,
            )
            return lm15.LMRouter(config).lm(f"{self._route}:{self._name}")
        except lm15.LM15Error as error:
            said = self._endpoint.quote(error.message)
            raise InputError(f"Cannot set up {self._model}: {said}. Give its address with --api-base.") from None
