"""A model behind HTTP. lm15 writes and reads each dialect, and this handles what goes wrong."""

import re
import threading
from functools import partial
from typing import Any

from dspy import lm15
from dspy._vendor.lm15.providers.base import HttpResponse
from dspy._vendor.lm15.transports import ConnectError, ConnectTimeout, StdlibTransport
from dspy.lm15 import Request, Response

from ise_dspy.errors import InputError
from ise_dspy.models.backends import Send
from ise_dspy.models.endpoint import Endpoint
from ise_dspy.models.faults import Filtered, PassingFault, Refusal, Unreachable, diagnose, refused
from ise_dspy.models.features import Profile
from ise_dspy.models.replies import answer_only, check_read_whole, filtered, parse
from ise_dspy.models.tolerance import Tolerance, named_in

MAX_CONNECTIONS = 1024
# Some servers refuse a feature with the status of a bad key, or of a fault of their own.
_NOT_OFFERED = re.compile(r"unsupported|not (yet )?(support|implemented|allowed)|grammar", re.IGNORECASE)


class Server:
    revision = None

    def __init__(self, model: str, profile: Profile, endpoint: Endpoint, *, timeout: float) -> None:
        self.model, self.profile, self.endpoint = model, profile, endpoint
        self.identity = (profile.provider.name, endpoint.address, profile.name, "thinking" * profile.thinking)
        self.tolerance = Tolerance(self.identity, needed={"thinking"} if profile.thinking else set())
        self._has_answered = False
        self._dialects: dict[str | None, Any] = {}
        self._lock = threading.Lock()
        self._transport = StdlibTransport(
            connect_timeout=min(timeout, 10),
            read_timeout=timeout,
            write_timeout=timeout,
            max_connections=MAX_CONNECTIONS,
            trust_env=not endpoint.nearby,
        )

    def has_taken(self, request: Request) -> bool:
        return self.tolerance.has_taken(request)

    def complete(self, request: Request, send: Send) -> Response:
        """Ask for everything, then for less each time that the server refuses."""
        dialect = self._dialect()
        guesses: list[str] = []
        while True:
            shaped, features = self.profile.shape(request, self.tolerance.refused(request).union(guesses))
            try:
                response = send(partial(self._post, dialect, shaped, features))
            except Filtered:
                return filtered(self.model)
            except Refusal as refusal:
                if not self.tolerance.give_up(request, features, str(refusal), guesses):
                    raise refused(self.model, refusal) from None
                continue
            self.tolerance.succeeded(request, features, guesses)
            if self.profile.provider.name == "ollama":
                check_read_whole(self.model, request, response)
            return response

    def _dialect(self) -> Any:
        """lm15's reader and writer for this provider, holding the key as it is now."""
        key, route, address = self.endpoint.key(self.model), self.profile.provider.route, self.endpoint.address
        with self._lock:
            if key not in self._dialects:
                try:
                    config = lm15.RouterConfig(
                        api_keys={route: key or "no-key"},  # Given none, lm15 would read OPENAI_API_KEY.
                        base_urls={route: address} if address else None,
                        providers=tuple(entry.definition for entry in lm15.registered_providers()),
                        transport=self._transport,
                    )
                    self._dialects[key] = lm15.LMRouter(config).lm(f"{route}:{self.profile.name}")
                except lm15.LM15Error as error:
                    raise InputError(f"Cannot set up {self.model}: {self.endpoint.quote(error.message)}.") from None
            return self._dialects[key]

    def _post(self, dialect: Any, request: Request, features: list[str]) -> Response:
        reply = self._exchange(dialect, request)
        self._has_answered = True
        if reply.status >= 300:
            raise self._fault(dialect._http_error(reply), reply, features)
        try:
            response = parse(dialect, request, reply)
            whole = any(map(response.provider_data.get, ("choices", "candidates", "stop_reason", "output")))
        except (lm15.ProviderError, ValueError, TypeError, KeyError, AttributeError) as error:
            if isinstance(error, lm15.InvalidRequestError) and self.profile.provider.route == "gemini":
                return filtered(self.model)  # Gemini reports a blocked prompt or reply with status 200.
            if isinstance(error, lm15.InvalidRequestError | lm15.AuthError | lm15.BillingError):
                raise self._fault(error, reply, features) from None
            whole = False
        if whole:
            return answer_only(response, request)
        if not self.tolerance.has_taken(request) and reply.body.lstrip().startswith(b"<"):
            raise InputError(f"{self.endpoint.address} is a web page, not a model's API. Check --api-base.")
        raise PassingFault(
            f"its answer is not a model's reply ({self.endpoint.quote(reply.text())})", maybe_billed=True
        )

    def _exchange(self, dialect: Any, request: Request) -> HttpResponse:
        wire = dialect.build_request(request, stream=False)
        if own := self.endpoint.headers:
            replaced = {name.lower() for name in own}
            wire.headers = [*(pair for pair in wire.headers if pair[0].lower() not in replaced), *own.items()]
        try:
            return dialect._send(wire)
        except lm15.TransportError as error:
            cause, said = error.__cause__, self.endpoint.quote(error.message)
        if not isinstance(cause, ConnectError):
            timed_out = "no reply within --request-timeout" if "timed out" in said else None
            raise PassingFault(timed_out or said, maybe_billed=True)
        if self._has_answered or isinstance(cause, ConnectTimeout):
            raise PassingFault(said, sent=False)
        raise Unreachable(f"Cannot reach {self.model}: {said}. Check that the server is running, and --api-base.")

    def _fault(self, error: lm15.ProviderError, reply: HttpResponse, features: list[str]) -> Exception:
        body = reply.text()
        # lm15 adds advice of its own after a blank line, and misses a message that is not under "error".
        message = error.message.partition("\n\n")[0].strip()
        said = self.endpoint.quote(message if message and '"error"' in body else body or reply.reason)
        if reply.status in (403, 500, 501) and _NOT_OFFERED.search(said) and named_in(said, features):
            return Refusal(said)
        if reply.status == 429 and self.profile.provider.name == "dashscope" and "Free allocated" not in body:
            error = lm15.RateLimitError(status=429, retry_after=error.retry_after)  # Its "quota" is tokens a minute.
        if delay := re.search(r'"retryDelay":\s*"(\d+(\.\d+)?)s"', body):  # Gemini's Retry-After.
            error.retry_after = float(delay[1])
        return diagnose(error, model=self.model, said=said, body=body, key_source=self.endpoint.key_source)
