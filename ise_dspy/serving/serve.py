"""Run a service until it is told to stop, and load each new version of its program file."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any, Self, Unpack

from pydantic import Field, model_validator

from ise_dspy.errors import InputError, IseError, missing_extra
from ise_dspy.keywords import ServeKeywords
from ise_dspy.programs.program import Source
from ise_dspy.serving.async_service import AsyncService
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.workers import STOP_SIGNALS, run_workers

WATCH_SECONDS = 0.5
SWITCH_SECONDS = 0.0005  # After each step of a query, the log's thread waits this long for a busy loop's GIL.

logger = logging.getLogger("ise_dspy.serving")


class ServeOptions(ServiceOptions):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    token_env: str | None = Field(None, repr=False)
    mcp: bool = False
    workers: int = Field(1, ge=1, le=256)
    max_in_flight: int | None = Field(128, ge=1)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if self.mcp and self.model_fields_set & {"host", "port", "token_env", "workers"}:
            raise ValueError(
                "--mcp uses standard input and output, so it takes no --host, --port, --token-env or --workers"
            )
        if self.workers > 1 and not hasattr(os, "fork"):
            raise ValueError("--workers needs a system that can fork. Start several services on one log instead")
        return self

    def of_one_worker(self) -> Self:
        """With a worker's share of the limits that each process keeps for itself."""
        shares: dict[str, float] = {"rpm": self.rpm / self.workers} if self.rpm else {}
        for name in ("threads", "max_in_flight"):
            if whole := getattr(self, name):
                shares[name] = max(whole // self.workers, 1)
        return self.model_copy(update=shares)


def serve(program: Source, **options: Unpack[ServeKeywords]) -> None:
    """Serve over HTTP, or with `mcp=True` on standard input and output. The options are those of `ise serve`."""
    given = ServeOptions.of(options)
    if not all(map(find_spec, ["mcp"] if given.mcp else ["fastapi", "uvicorn", "prometheus_client"])):
        raise missing_extra("ise serve", "serve")
    (_over_mcp if given.mcp else _over_http)(program, given)


def _over_mcp(program: Source, options: ServeOptions) -> None:
    from ise_dspy.serving.mcp import serve_mcp

    stamp, service = _stamp(program), AsyncService(program, options)
    logger.info(f"Serving program {service.program.id} over MCP. Its log is {service.log.database.name}")
    with _reloading(service, program, stamp):
        asyncio.run(serve_mcp(service))


def _over_http(program: Source, options: ServeOptions) -> None:
    import uvicorn

    from ise_dspy.serving.http import app_of
    from ise_dspy.serving.metrics import Metrics

    token = _token(options)
    with _bound(options.host, options.port) as listener:
        stamp, service = _stamp(program), AsyncService(program, options.of_one_worker())
        metrics = Metrics(service.program.timeout, options.workers)
        config = uvicorn.Config(
            app_of(service, metrics, token),
            access_log=False,
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=int(service.program.timeout) + 5,
        )
        server = uvicorn.Server(config)

        def work(index: int) -> None:
            metrics.worker = index
            if threading.current_thread() is threading.main_thread():
                for number in STOP_SIGNALS:  # uvicorn drains, and then raises the signal again.
                    signal.signal(number, server.handle_exit)
            with _reloading(service, program, stamp), closing(service.log.database):
                server.run([listener])

        gc.freeze()  # The collector then skips all that was imported, and forked workers go on sharing its pages.
        sys.setswitchinterval(SWITCH_SECONDS)
        listener.listen(config.backlog)
        address = f"http://{f'[{options.host}]' if ':' in options.host else options.host}:{listener.getsockname()[1]}"
        logger.info(f"Serving program {service.program.id} on {address} (see /docs).")
        logger.info(f"Its log is {service.log.database.name}")
        work(0) if options.workers == 1 else run_workers(work, options.workers)


def _token(options: ServeOptions) -> str | None:
    from ise_dspy.serving.access import is_loopback

    token = None if options.token_env is None else os.environ.get(options.token_env, "").strip()
    if token == "":
        raise InputError("--token-env names an environment variable that is unset or empty. Put the token in it.")
    if token is None and not is_loopback(options.host):
        raise InputError(f"Others could reach --host {options.host}, so it needs a token. Give --token-env NAME.")
    return token


@contextmanager
def _bound(host: str, port: int) -> Iterator[socket.socket]:
    """Taken before the program is loaded, so that a busy port is refused at once."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        try:
            listener.bind((host, port))
        except (OSError, TypeError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(
                f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
            ) from None
        yield listener


@contextmanager
def _reloading(service: AsyncService, program: Source, stamp: tuple[int, ...] | None) -> Iterator[None]:
    """Load the program's file again whenever it differs from `stamp`."""
    stopped = threading.Event()

    def watch(seen: tuple[int, ...] | None) -> None:
        while not stopped.wait(WATCH_SECONDS):
            if (now := _stamp(program)) not in (seen, None):
                seen = now
                try:
                    service.replace(program)
                    logger.info(f"Took up the new file, as program {service.program.id}.")
                except IseError as error:
                    logger.warning(f"Still serving program {service.program.id}. {error}")

    if stamp:
        threading.Thread(target=watch, args=[stamp], daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _stamp(program: Any) -> tuple[int, ...] | None:
    """What changes when a file is written or replaced. None for what is not a file."""
    try:
        stat = os.stat(program)  # noqa: PTH116
    except (OSError, TypeError, ValueError):
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
