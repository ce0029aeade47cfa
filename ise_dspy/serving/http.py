"""The service over HTTP."""

import time
from importlib.metadata import version
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from ise_dspy import errors
from ise_dspy.serving.entry import ServedVerdict
from ise_dspy.serving.guard import OPEN_PATHS, Guard, refusal
from ise_dspy.serving.messages import Event, Feedback
from ise_dspy.serving.service import Service

MAX_BODY_BYTES = 1_000_000


class NotJsonError(errors.InputError):
    """A body of another content type."""


STATUSES = {  # The first that fits.
    NotJsonError: 415,
    errors.UnknownDecisionError: 404,
    errors.TooLongError: 413,
    errors.InputError: 422,
    errors.BudgetError: 429,
    errors.BadReplyError: 502,
    errors.DeadlineError: 504,
    errors.IseError: 503,
}
ABOUT = (
    f"Whether an assistant should speak up. A body is JSON of at most {MAX_BODY_BYTES:,} bytes. "
    'An error is `{"detail": "its cause and the fix"}`.'
)
BodyT = TypeVar("BodyT", bound=BaseModel)


class Metrics:
    def __init__(self, service: Service) -> None:
        registry = self.registry = CollectorRegistry()
        self.decisions = Counter("ise_decisions", "Verdicts given.", ["decision", "decided_by"], registry=registry)
        self.calls = Counter("ise_model_calls", "Model calls behind them, cached ones included.", registry=registry)
        self.seconds = Histogram("ise_decision_seconds", "Time to a logged verdict.", registry=registry)
        self.errors = Counter("ise_errors", "Decisions and feedback that failed.", ["status"], registry=registry)
        self.feedback = Counter("ise_feedback", "Feedback taken.", ["label"], registry=registry)
        down = Gauge("ise_breaker_open", "1 while the model is taken to be down.", registry=registry)
        down.set_function(lambda: service.breaker.open)


def app_of(service: Service, token: str | None = None) -> ASGIApp:
    app = FastAPI(title="ise", version=version("ise-dspy"), description=ABOUT, redoc_url=None)
    metrics = Metrics(service)

    @app.post("/decide", response_model=ServedVerdict, openapi_extra=_takes(Event))
    async def decide(request: Request) -> Response:
        """ACT or ABSTAIN, with an id for feedback. A failure is an error, unless the service has a fallback."""
        try:
            event, began = await _body(request, Event), time.perf_counter()
            verdict = await service.adecide(event.scenario, user=event.user, threshold=event.threshold)
        except errors.IseError as error:
            return await failed(request, error)
        metrics.decisions.labels(verdict.decision, verdict.decided_by).inc()
        metrics.calls.inc(verdict.calls)
        metrics.seconds.observe(time.perf_counter() - began)
        return Response(to_json(vars(verdict)), media_type="application/json")

    @app.post("/feedback", openapi_extra=_takes(Feedback))
    async def feedback(request: Request) -> Feedback:
        """Record what the right verdict was. Later feedback replaces earlier."""
        given = await _body(request, Feedback)
        await service.afeedback(given.id, given.label)
        metrics.feedback.labels(label := given.label.strip().upper()).inc()
        return Feedback(id=given.id, label=label)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """`degraded` while the model is down. That is still a 200, since a restart would not help."""
        return {"status": "degraded" if service.breaker.open else "ok", "program": service.program_id}

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """This process's counters, in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.exception_handler(errors.IseError)
    async def failed(_: Request, error: errors.IseError) -> Response:
        status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
        metrics.errors.labels(status).inc()
        return refusal(status, str(error))

    if token:
        schema = app.openapi()  # FastAPI keeps it, and the page then has a button for the token.
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path in schema["paths"].keys() - set(OPEN_PATHS):
            for operation in schema["paths"][path].values():
                operation["security"] = [{"token": []}]

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        """A decision goes straight to its handler, since FastAPI's layers cost more than a screen does."""
        direct = (scope.get("method"), scope.get("path")) == ("POST", "/decide")
        await (await decide(Request(scope, receive)) if direct else app)(scope, receive, send)

    return Guard(routed, token)


def _takes(kind: type[BaseModel]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": kind.model_json_schema()}}}}


async def _body(request: Request, kind: type[BodyT]) -> BodyT:
    """Read here, since FastAPI's own errors quote the whole input."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise NotJsonError("Send JSON, with the header Content-Type: application/json.")
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise errors.TooLongError(f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Shorten it.")
        return kind.model_validate_json(body)
    except ClientDisconnect:
        raise errors.InputError("The body was cut short.") from None
    except ValidationError as error:
        problem = errors.first_problem(error)[:200]
        raise errors.InputError(f"Bad request: {problem}. The fields are {', '.join(kind.model_fields)}.") from None
