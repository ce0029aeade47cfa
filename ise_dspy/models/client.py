"""One exchange with a server over HTTP. lm15 writes and reads each dialect, and its transports carry the bytes."""

import asyncio
import socket
import threading
import time
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote

from dspy import lm15

from ise_dspy.errors import InputError
from ise_dspy.models import vendored
from ise_dspy.models.endpoint import Endpoint
from ise_dspy.models.faults import Fault, Kind
from ise_dspy.models.forks import renew_in_every_process
from ise_dspy.models.vendored import HttpResponse
from ise_dspy.models.waiting import await_, on_loop

MAX_CONNECTIONS = 1024
_deadline: ContextVar[float] = ContextVar("deadline")  # When a thread's request must have ended.


class HttpClient:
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
        except (lm15.TransportError, vendored.TransportError, TimeoutError) as error:
            cause = error.__cause__ if isinstance(error, lm15.TransportError) else error
            said = self._endpoint.quote(str(cause or error) or "timed out")
        else:
            self._has_answered = True
            return answer
        if not isinstance(cause, vendored.ConnectError):
            raise Fault(Kind.TRANSIENT, "no reply within --request-timeout" if "timed out" in said else said).billed()
        may_return = self._has_answered or isinstance(cause, vendored.ConnectTimeout)
        raise Fault(Kind.TRANSIENT if may_return else Kind.UNREACHABLE, said, sent=False)

    def _send(self, dialect: Any, request: Any) -> HttpResponse:
        _deadline.set(time.monotonic() + self._timeout)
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
                self._async_transports = living | {loop: _AsyncTransport(**self._connections(), **untimed)}
            return self._async_transports[loop]

    def _connections(self) -> dict[str, Any]:
        return {
            "connect_timeout": min(self._timeout, 10),
            "max_connections": MAX_CONNECTIONS,
            "trust_env": not self._endpoint.is_local,
        }

    def _new_dialect(self, key: str | None, address: str | None = None) -> Any:
        transport = _Transport(write_timeout=self._timeout, **self._connections())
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


class _Transport(vendored.StdlibTransport):
    """lm15 times each read by itself, so a server that keeps sending blank lines could hold a request for ever."""

    def _open(self, *args: Any, **options: Any) -> Any:
        connection = super()._open(*args, **options)
        connection.sock = _UntilDeadline(connection.sock)
        return connection


class _UntilDeadline:
    def __init__(self, inner: socket.socket) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def recv(self, size: int) -> bytes:
        if (left := _deadline.get() - time.monotonic()) <= 0:
            raise TimeoutError
        self._inner.settimeout(left)
        return self._inner.recv(size)


class _AsyncTransport(vendored.StdlibAsyncTransport):
    """lm15 sends a request's head and body apart, which costs a second system call and wakes the server twice."""

    async def _open(self, *args: Any, **options: Any) -> Any:
        connection = await super()._open(*args, **options)
        connection.writer = _Buffered(connection.writer)
        return connection


class _Buffered:
    def __init__(self, inner: asyncio.StreamWriter) -> None:
        self._inner, self._buffer = inner, b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def write(self, data: bytes) -> None:
        self._buffer += data

    async def drain(self) -> None:
        data, self._buffer = self._buffer, b""
        self._inner.write(data)
        await self._inner.drain()
