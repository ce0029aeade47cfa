"""Tell from an error what to do next: try again, ask for less, give up on one row, or stop the run."""

import re

from dspy import lm15

from ise_dspy.errors import InputError, OutageError, TooLongError

# lm15 knows the large providers' errors. These are the other servers' words for the same things.
_FILTERED = re.compile(
    r"content_filter|content_policy_violation|invalid_prompt|data_?inspection_?failed|SensitiveContentDetected"
    r"|Content Exists Risk|(Prompt|Candidate) blocked|blocked by content filter",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    # llama.cpp's "size has been exceeded" means that its slots together are full, which passes.
    r"context.(length|window|size(?! has been exceeded))|maximum model length|max_model_len|range of input length"
    r"|exceeds? max message tokens|(prompt|input) is too long|input token count",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"Arrearage|AccountOverdue|SetLimitExceeded|FreeTierOnly|credit balance|RequestsPerDay")
_BAD_KEY = re.compile(r"(invalid|incorrect) api.key", re.IGNORECASE)
_NO_MODEL = re.compile(
    r"(invalid|unknown|no such) model|model\b.{0,80}(not found|not exist)|ModelNotOpen|not a valid model", re.IGNORECASE
)


class PassingFault(Exception):
    """A failure that may be gone at the next attempt."""

    def __init__(self, cause: str, *, wait: float | None = None, sent: bool = True, maybe_billed: bool = False) -> None:
        super().__init__(cause)
        self.wait, self.sent, self.maybe_billed = wait, sent, maybe_billed


class Unreachable(OutageError):
    """Nothing listens at an address that has never answered. No request was sent, and waiting will not help."""


class Refusal(Exception):
    """The server will not take the request as it stands."""


class Filtered(Exception):
    """The provider's content filter refused one prompt."""


def diagnose(error: lm15.LM15Error, *, model: str, said: str, body: str = "", key_source: str | None) -> Exception:
    """What a provider's error means here. `said` is its message, fit to show; `body` is only searched."""
    status = error.status or 0
    words = f"{error.provider_code} {said}"
    if isinstance(error, lm15.BillingError) or _NO_CREDIT.search(f"{words} {body}"):
        return OutageError(
            f"The account for {model} is out of credit or quota: {said}. "
            "Top it up and repeat the command: replies already paid for come from the cache."
        )
    if _FILTERED.search(words):
        return Filtered()
    if isinstance(error, lm15.AuthError) or _BAD_KEY.search(words):
        fix = f"Check {key_source}." if key_source else "Name the variable that holds a key with --api-key-env."
        return OutageError(f"{model} refused {'the key' if key_source else 'a call with no key'}: {said}. {fix}")
    if isinstance(error, lm15.ContextLengthError) or status == 413 or (status != 429 and _TOO_LONG.search(words)):
        return too_long(model, said)
    if isinstance(error, lm15.RETRYABLE_ERRORS) or status in (409, 425):
        cause = f"HTTP {status}, {said}" if status else said
        return PassingFault(cause, wait=error.retry_after, maybe_billed=isinstance(error, lm15.TimeoutError))
    if isinstance(error, lm15.UnsupportedModelError) or _NO_MODEL.search(words):
        return InputError(f"The server does not know the model {model}: {said}. Check the name in --model.")
    if status in (404, 405) or 300 <= status < 400:
        return InputError(
            f"The server has no model {model} at that address: HTTP {status}, {said}. "
            "Check --model, and --api-base, which usually ends in /v1."
        )
    return Refusal(said)


def too_long(model: str, said: str) -> TooLongError:
    return TooLongError(
        f"The prompt is too long for {model}: {said}. "
        "Shorten the scenario, lower --max-tokens, or give the model a longer context."
    )


def refused(model: str, refusal: Refusal) -> OutageError:
    return OutageError(f"{model} refused the request: {refusal}. Check the model's name and options.")
