"""lm15's HTTP transports, each with one change."""

import socket
import time
from asyncio import StreamWriter
from contextvars import ContextVar
from typing import Any

from ise_dspy.models.vendored import StdlibAsyncTransport, StdlibTransport

deadline: ContextVar[float] = ContextVar("deadline")  # When a thread's request must have ended.


class Transport(StdlibTransport):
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
        if (left := deadline.get() - time.monotonic()) <= 0:
            raise TimeoutError
        self._inner.settimeout(left)
        return self._inner.recv(size)


class AsyncTransport(StdlibAsyncTransport):
    """lm15 sends a request's head and body apart, which costs a second system call and wakes the server twice."""

    async def _open(self, *args: Any, **options: Any) -> Any:
        connection = await super()._open(*args, **options)
        connection.writer = _Buffered(connection.writer)
        return connection


class _Buffered:
    def __init__(self, inner: StreamWriter) -> None:
        self._inner, self._buffer = inner, b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def write(self, data: bytes) -> None:
        self._buffer += data

    async def drain(self) -> None:
        data, self._buffer = self._buffer, b""
        self._inner.write(data)
        await self._inner.drain()
