"""Say what a fault means to the user, and what to do about it."""

from ise_dspy.errors import InputError, IseError, OutageError, TooLongError
from ise_dspy.models.faults import Fault, Kind
from ise_dspy.models.negotiation import named_in

_ADVICE: dict[Kind, tuple[type[IseError], str]] = {
    Kind.TOO_LONG: (
        TooLongError,
        "The prompt is too long for {model}: {said}. "
        "Shorten the scenario, lower --max-tokens, or give the model a longer context or a higher limit.",
    ),
    Kind.NO_CREDIT: (
        OutageError,
        "The account for {model} is out of credit or quota: {said}. "
        "Top it up and repeat the command: replies already paid for come from the cache.",
    ),
    Kind.BAD_KEY: (OutageError, "{model} refused the key: {said}. Check {key_source}."),
    Kind.NO_MODEL: (InputError, "The server does not know the model {model}: {said}. Check the name in --model."),
    Kind.NO_PATH: (
        InputError,
        "The server has no model {model} at that address: {said}. "
        "Check --model, and --api-base, which usually ends in /v1.",
    ),
    Kind.RESPONSES_ONLY: (
        InputError,
        "{model} is not served by chat completions, and this package does not speak the Responses API: {said}. "
        "Choose another --model, or reach it through a gateway that translates, with --api-base.",
    ),
    Kind.UNAVAILABLE: (OutageError, "{model} cannot be used here: {said}. Choose another model or server."),
    Kind.UNREACHABLE: (OutageError, "Cannot reach {model}: {said}. Check that the server is running, and --api-base."),
    Kind.REFUSED: (OutageError, "{model} refused the request: {said}. Check the model's name and options."),
}
_NO_KEY = "{model} refused a call with no key: {said}. Name the variable that holds a key with --api-key-env."


def error_for(fault: Fault, model: str, key_source: str | None, needs_logprobs: bool) -> IseError:
    if needs_logprobs and fault.kind is Kind.REFUSED and named_in(fault.said, ["logprobs"]):
        return no_logprobs(f"{model} refused to give log probabilities: {fault.said}")
    error, text = _ADVICE[fault.kind]
    text = _NO_KEY if fault.kind is Kind.BAD_KEY and key_source is None else text
    return error(text.format(model=model, said=fault.said, key_source=key_source))


def no_logprobs(cause: str) -> OutageError:
    return OutageError(
        f"{cause}. This program's readout needs them, so there is no verdict. Use a server that gives them, or fit a "
        "readout on this one: ise compile PROGRAM --optimiser none --data DATA --out NEW.json"
    )
