"""The service over HTTP."""

import asyncio
import time
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from ise_dspy import errors
from ise_dspy.serving.access import OPEN_PATHS, AccessControl, refusal
from ise_dspy.serving.async_service import AsyncService
from ise_dspy.serving.messages import Health
from ise_dspy.serving.metrics import Metrics
from ise_dspy.serving.operations import OPERATIONS, Operation

MAX_BODY_BYTES = 1_000_000


class NotJsonError(errors.InputError):
    """A body of another content type."""


class Error(BaseModel):
    """`detail` names the cause and the fix."""

    detail: str


STATUSES = {  # The first that fits.
    NotJsonError: (415, "The body is not JSON"),
    errors.UnknownDecisionError: (404, "An unknown id"),
    errors.TooLongError: (413, "The body or the scenario is too long"),
    errors.InputError: (422, "A bad field"),
    errors.BudgetError: (429, "A cap on calls or cost"),
    errors.BadReplyError: (502, "The model's reply was unusable"),
    errors.DeadlineError: (504, "No verdict came in time"),
    errors.IseError: (503, "The model or the log is down, or the service is overloaded"),
}
REFUSALS = {401: "No valid token", 403: "A page from another origin", **dict(STATUSES.values())}
ABOUT = f"Whether an assistant should speak up. A body is JSON of at most {MAX_BODY_BYTES:,} bytes."


def app_of(service: AsyncService, metrics: Metrics, token: str | None = None) -> ASGIApp:
    app = _described(service, metrics, token)

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        """An operation goes straight to the service, since FastAPI's layers cost more than a screen does."""
        operation = OPERATIONS.get(scope["path"][1:]) if scope.get("method") == "POST" else None
        await (await answer(operation, scope, receive) if operation else app)(scope, receive, send)

    async def answer(operation: Operation, scope: Scope, receive: Receive) -> Response:
        started = time.perf_counter()
        try:
            request = operation.takes.of(await _body(scope, receive))
            gone = asyncio.ensure_future(receive())  # After the body, the only message is that the client has left.
            try:
                result = await operation.run(service, request, gone)
            finally:
                gone.cancel()
        except errors.IseError as error:
            status = next(status for kind, (status, _) in STATUSES.items() if isinstance(error, kind))
            metrics.count_error(error, status)
            return refusal(status, str(error))
        finally:
            metrics.note_state(service)
        metrics.count(result, time.perf_counter() - started)
        return Response(to_json(result), media_type="application/json")

    return AccessControl(route, token, metrics.count_status)


def _described(service: AsyncService, metrics: Metrics, token: str | None) -> FastAPI:
    """The routes for probes and people, and the OpenAPI schema of all."""
    app = FastAPI(title="ise", version=version("ise-dspy"), description=ABOUT, redoc_url=None)
    refusals: Any = {status: {"model": Error, "description": cause} for status, cause in sorted(REFUSALS.items())}
    for name, operation in OPERATIONS.items():
        body = {"required": True, "content": {"application/json": {"schema": operation.takes.model_json_schema()}}}
        app.post(
            f"/{name}",
            name=name,
            operation_id=name,
            description=operation.description,
            response_model=operation.gives,
            responses=refusals,
            openapi_extra={"requestBody": body},
        )(lambda: None)

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health", responses={503: {"model": Health, "description": "Failing"}})
    async def health(response: Response) -> Health:
        """A 503 while the log is down. A model's outage is still a 200, since a restart would not help."""
        found = await service.health()
        response.status_code = 503 if found.status == "failing" else 200
        return found

    @app.get("/metrics", operation_id="metrics", response_class=Response)
    async def prometheus() -> Response:
        """The counters of all workers, in Prometheus's text format."""
        metrics.note_state(service)
        return Response(generate_latest(metrics), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    if token:
        schema = app.openapi()  # FastAPI keeps it, and the page then has a button for the token.
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path in schema["paths"].keys() - set(OPEN_PATHS):
            for described in schema["paths"][path].values():
                described["security"] = [{"token": []}]
    return app


async def _body(scope: Scope, receive: Receive) -> bytes:
    if dict(scope["headers"]).get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise NotJsonError("Send JSON, with the header Content-Type: application/json.")
    body = b""
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise errors.TooLongError(f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Shorten it.")
        if not message.get("more_body"):
            return body
    raise errors.InputError("The body was cut short.")
