"""Run a service until it is told to stop, and take up each new version of its program file."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Self

from pydantic import Field, model_validator

from ise_dspy.errors import InputError, IseError, missing_extra
from ise_dspy.programs.program import Source
from ise_dspy.serving.options import ServiceOptions
from ise_dspy.serving.service import Service

WATCH_SECONDS = 0.5

logger = logging.getLogger("ise_dspy.serving")


class ServeOptions(ServiceOptions):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    token_env: str | None = Field(None, repr=False)
    mcp: bool = False
    max_in_flight: int | None = Field(128, ge=1)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if self.mcp and self.model_fields_set & {"host", "port", "token_env"}:
            raise ValueError("--mcp speaks on standard input and output, so it takes no --host, --port or --token-env")
        return self


def serve(program: Source, **options: Any) -> None:
    """Serve over HTTP, or with `mcp=True` on standard input and output. The options are those of `ise serve`."""
    given = ServeOptions.of(options)
    if not all(map(find_spec, ["mcp"] if given.mcp else ["fastapi", "uvicorn", "prometheus_client"])):
        raise missing_extra("ise serve", "serve")
    own = {name: value for name, value in options.items() if name in ServiceOptions.model_fields}
    own["max_in_flight"] = given.max_in_flight
    (_over_mcp if given.mcp else _over_http)(program, given, own)


def _over_mcp(program: Source, _: ServeOptions, own: dict[str, Any]) -> None:
    from ise_dspy.serving.mcp import server_of

    with _following(program, own) as service:
        logger.info(f"Serving program {service.program_id} over MCP. Its log is {service.log.database.name}")
        server_of(service).run()


def _over_http(program: Source, options: ServeOptions, own: dict[str, Any]) -> None:
    import uvicorn

    from ise_dspy.serving.http import app_of

    token = _token(options)
    with _bound(options.host, options.port) as listener, _following(program, own) as service:
        config = uvicorn.Config(
            app_of(service, token),
            access_log=False,
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=int(service.timeout) + 5,
        )
        server = uvicorn.Server(config)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn drains, and then raises the signal again.
                signal.signal(number, server.handle_exit)
        listener.listen(config.backlog)
        address = f"http://{f'[{options.host}]' if ':' in options.host else options.host}:{listener.getsockname()[1]}"
        logger.info(f"Serving program {service.program_id} on {address} (see /docs).")
        logger.info(f"Its log is {service.log.database.name}")
        server.run([listener])


def _token(options: ServeOptions) -> str | None:
    from ise_dspy.serving.guard import is_loopback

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
def _following(program: Source, options: dict[str, Any]) -> Iterator[Service]:
    stopped, first = threading.Event(), _stamp(program)

    def watch() -> None:
        seen = first
        while not stopped.wait(WATCH_SECONDS):
            if (now := _stamp(program)) not in (seen, None):
                seen = now
                try:
                    service.replace(program)
                    logger.info(f"Took up the new file, as program {service.program_id}.")
                except IseError as error:
                    logger.warning(f"Still serving program {service.program_id}. {error}")

    with Service(program, **options) as service:
        if first:
            threading.Thread(target=watch, daemon=True).start()
        try:
            yield service
        finally:
            stopped.set()


def _stamp(program: Any) -> tuple[int, ...] | None:
    """What changes when a file is written or replaced. None for what is not a file."""
    try:
        stat = os.stat(program)  # noqa: PTH116
    except (OSError, TypeError, ValueError):
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
