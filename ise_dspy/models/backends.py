"""What a `Model` needs of whatever answers it, and the two kinds that run in this process."""

import uuid
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import dspy
from dspy.lm15 import LM15Error, Request, Response

from ise_dspy.errors import InputError, IseError, OutageError
from ise_dspy.models.endpoint import one_line
from ise_dspy.models.faults import Filtered, PassingFault, Refusal, diagnose, refused
from ise_dspy.models.replies import answer_only, filtered

# Runs a function that makes exactly one request: within the caps, counted, and again after a passing fault.
Send = Callable[[Callable[[], Response]], Response]


class Backend(Protocol):
    @property
    def identity(self) -> Any:
        """JSON that differs between any two backends whose replies may differ. It holds no secret."""

    @property
    def revision(self) -> str | None: ...

    def has_taken(self, request: Request) -> bool:
        """Whether a request like this one has succeeded. Until one has, they are sent one at a time."""

    def complete(self, request: Request, send: Send) -> Response: ...


class Embedded:
    """A model whose weights are loaded here."""

    def __init__(self, name: str) -> None:
        from ise_dspy.models.embedded.engine import EmbeddedEngine

        self._engine = EmbeddedEngine(name)

    @property
    def identity(self) -> Any:
        return self._engine.identity

    @property
    def revision(self) -> str | None:
        return self._engine.revision

    def has_taken(self, request: Request) -> bool:
        return True  # A lone first request would only waste a batch.

    def complete(self, request: Request, send: Send) -> Response:
        return send(lambda: self._engine.complete(request))


_anonymous: weakref.WeakKeyDictionary[dspy.BaseLM, str] = weakref.WeakKeyDictionary()


class Custom:
    """The engine inside a user's own `dspy.LM`, called directly so that DSPy neither retries nor caches unseen."""

    revision = None

    def __init__(self, lm: dspy.BaseLM) -> None:
        if lm.engine is None:
            raise InputError(f"{lm.model} has no engine to call. Build it with dspy.LM(name, engine=...).")
        self._engine = lm.engine
        self._answered = False
        # A name says nothing of what answers to it, so only an engine that states its identity shares replies.
        self.identity = getattr(lm.engine, "identity", None) or _anonymous.setdefault(lm, uuid.uuid4().hex)

    def has_taken(self, request: Request) -> bool:
        return self._answered

    def complete(self, request: Request, send: Send) -> Response:
        try:
            response = send(lambda: self._post(request))
        except Filtered:
            return filtered(request.model)
        except Refusal as refusal:
            raise refused(request.model, refusal) from None
        self._answered = True
        return response

    def _post(self, request: Request) -> Response:
        try:
            response = self._engine.complete(request)
        except IseError:
            raise
        except LM15Error as error:
            said = one_line(error.message.partition("\n\n")[0])
            raise diagnose(error, model=request.model, said=said, key_source="the engine's key") from None
        except (ConnectionError, TimeoutError) as error:
            raise PassingFault(one_line(repr(error)), maybe_billed=True) from None
        except Exception as error:
            raise OutageError(f"The engine of {request.model} failed: {one_line(repr(error))}.") from error
        return answer_only(response, request)
