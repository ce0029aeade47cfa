"""What a `Model` needs of whatever answers it, and the two kinds that run in this process."""

import uuid
import weakref
from collections.abc import Callable
from typing import Any

import dspy
from dspy import lm15
from dspy.lm15 import Request, Response

from ise_dspy.errors import InputError, IseError, OutageError
from ise_dspy.models.embedded.engine import EmbeddedEngine
from ise_dspy.models.endpoint import one_line
from ise_dspy.models.faults import Fault, Kind, kind_of
from ise_dspy.models.replies import answer_only, unless_blank
from ise_dspy.models.waiting import blocking

# Runs a function that makes exactly one request: within the caps, counted, and again after a transient fault.
Send = Callable[[Callable[[], Response]], Response]

# An engine's error may come with no HTTP status, and its class then stands for one.
_STATUSES = [
    (lm15.ContextLengthError, 413),
    (lm15.UnsupportedModelError, 404),
    (lm15.AuthError, 401),
    (lm15.BillingError, 402),
    (lm15.RETRYABLE_ERRORS, 503),
]
_anonymous: weakref.WeakKeyDictionary[dspy.BaseLM, str] = weakref.WeakKeyDictionary()


class Backend:
    """`identity` is JSON that differs between any two backends whose replies may differ. It holds no secret."""

    identity: Any
    revision: str | None = None
    key_source: str | None = None

    def has_answered(self, request: Request) -> bool:
        """Whether a request like this one has succeeded. Until one has, they are sent one at a time."""
        return True

    def complete(self, request: Request, send: Send, needs_logprobs: bool) -> Response:
        """A reply. Any other answer is raised, as a `Fault` or as one of our errors."""
        raise NotImplementedError

    def check(self, request: Request, response: Response) -> None:
        """Raise if a reply, new or cached, does not answer the whole of its request."""


class Embedded(Backend):
    """A model whose weights are loaded here. Its first requests are batched like any others."""

    def __init__(self, name: str) -> None:
        self._engine = EmbeddedEngine(name)
        self.identity, self.revision = self._engine.identity, self._engine.revision

    def complete(self, request: Request, send: Send, needs_logprobs: bool) -> Response:
        return send(lambda: blocking(self._engine.complete, request))


class Custom(Backend):
    """The engine inside a user's own `dspy.LM`, called directly so that DSPy neither retries nor caches unseen."""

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

    def complete(self, request: Request, send: Send, needs_logprobs: bool) -> Response:
        response = send(lambda: self._post(request))
        self._answered = True
        return response

    def _post(self, request: Request) -> Response:
        try:
            response = blocking(self._engine.complete, request)
        except IseError:
            raise
        except lm15.LM15Error as error:
            said = one_line(error.message.partition("\n\n")[0])  # lm15 adds advice of its own after a blank line.
            status = next((status for kinds, status in _STATUSES if isinstance(error, kinds)), error.status or 400)
            fault = Fault(kind_of(status, f"{error.provider_code} {said}"), said, status, error.retry_after)
            raise (fault.billed() if isinstance(error, TimeoutError) else fault) from None
        except (ConnectionError, TimeoutError) as error:
            raise Fault(Kind.TRANSIENT, one_line(repr(error))).billed() from None
        except Exception as error:
            raise OutageError(f"The engine of {request.model} failed: {one_line(repr(error))}.") from error
        return answer_only(unless_blank(response), request)
