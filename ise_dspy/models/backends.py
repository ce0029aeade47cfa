"""What a `Model` needs of whatever answers it, and the two kinds that run in this process."""

import uuid
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import dspy
from dspy import lm15
from dspy.lm15 import Request, Response

from ise_dspy.errors import InputError, IseError, OutageError
from ise_dspy.models.endpoint import one_line
from ise_dspy.models.faults import Fault, Kind, kind_of
from ise_dspy.models.replies import answer_only, unless_blank
from ise_dspy.models.waiting import blocking

# Runs a function that makes exactly one request: within the caps, counted, and again after a passing fault.
Send = Callable[[Callable[[], Response]], Response]


# An engine's error may come with no HTTP status, and its class then stands for one.
_STATUSES = [
    (lm15.ContextLengthError, 413),
    (lm15.UnsupportedModelError, 404),
    (lm15.AuthError, 401),
    (lm15.BillingError, 402),
    (lm15.RETRYABLE_ERRORS, 503),
]


class Backend(Protocol):
    @property
    def identity(self) -> Any:
        """JSON that differs between any two backends whose replies may differ. It holds no secret."""

    @property
    def revision(self) -> str | None: ...

    @property
    def key_source(self) -> str | None: ...

    def has_answered(self, request: Request) -> bool:
        """Whether a request like this one has succeeded. Until one has, they are sent one at a time."""

    def complete(self, request: Request, send: Send, *, needs_logprobs: bool) -> Response:
        """A reply. Any other answer is raised, as a `Fault` or as one of our errors."""

    def check(self, request: Request, response: Response) -> None:
        """Raise if a reply, new or cached, does not answer the whole of its request."""


class Embedded:
    """A model whose weights are loaded here."""

    key_source = None

    def __init__(self, name: str) -> None:
        from ise_dspy.models.embedded.engine import EmbeddedEngine

        self._engine = EmbeddedEngine(name)

    @property
    def identity(self) -> Any:
        return self._engine.identity

    @property
    def revision(self) -> str | None:
        return self._engine.revision

    def has_answered(self, request: Request) -> bool:
        return True  # A lone first request would only waste a batch.

    def complete(self, request: Request, send: Send, *, needs_logprobs: bool) -> Response:
        return send(lambda: blocking(self._engine.complete, request))

    def check(self, request: Request, response: Response) -> None:
        """It refuses a prompt that it cannot read whole."""


_anonymous: weakref.WeakKeyDictionary[dspy.BaseLM, str] = weakref.WeakKeyDictionary()


class Custom:
    """The engine inside a user's own `dspy.LM`, called directly so that DSPy neither retries nor caches unseen."""

    revision = None
    key_source = "the engine's key"

    def __init__(self, lm: dspy.BaseLM) -> None:
        if lm.engine is None:
            raise InputError(f"{lm.model} has no engine to call. Build it with dspy.LM(name, engine=...).")
        self._engine = lm.engine
        self._answered = False
        # A name says nothing of what answers to it, so only an engine that states its identity shares replies.
        self.identity = getattr(lm.engine, "identity", None) or _anonymous.setdefault(lm, uuid.uuid4().hex)

    def has_answered(self, request: Request) -> bool:
        return self._answered

    def complete(self, request: Request, send: Send, *, needs_logprobs: bool) -> Response:
        response = send(lambda: self._post(request))
        self._answered = True
        return response

    def check(self, request: Request, response: Response) -> None:
        """Nothing is known of how it reads a prompt."""

    def _post(self, request: Request) -> Response:
        try:
            response = blocking(self._engine.complete, request)
        except IseError:
            raise
        except lm15.LM15Error as error:
            said = one_line(error.message.partition("\n\n")[0])  # lm15 adds advice of its own after a blank line.
            status = next((status for kinds, status in _STATUSES if isinstance(error, kinds)), error.status or 400)
            fault = Fault(kind_of(status, f"{error.provider_code} {said}"), said, status=status, wait=error.retry_after)
            raise (fault.billed() if isinstance(error, TimeoutError) else fault) from None
        except (ConnectionError, TimeoutError) as error:
            raise Fault(Kind.PASSING, one_line(repr(error))).billed() from None
        except Exception as error:
            raise OutageError(f"The engine of {request.model} failed: {one_line(repr(error))}.") from error
        return answer_only(unless_blank(response), request)
