"""One decision: what goes in, what comes out, and what it took."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

from ise_dspy.deliberators.deliberation import Deliberation, NoDecisionError
from ise_dspy.deliberators.deliberator import Deliberator
from ise_dspy.deliberators.records import FieldError, Scenario, is_bare, scenario_text
from ise_dspy.deliberators.stages.adapter import CUT_OFF, FILTERED, BadReply
from ise_dspy.deliberators.stages.questions import NeedsTextError
from ise_dspy.deliberators.stages.speech import Label
from ise_dspy.deliberators.stages.stage import Call
from ise_dspy.deliberators.tiers.cascade import Route
from ise_dspy.deliberators.tiers.checkpoints import EncoderError
from ise_dspy.deliberators.tiers.readout import ForeignEvidenceError, MissingEvidenceError
from ise_dspy.deliberators.wrapper import NotARecordError
from ise_dspy.errors import BadReplyError, InputError
from ise_dspy.programs.roles import Models

MAX_SCENARIO_CHARACTERS = 1_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")
# A user's module may call an LM of its own choosing.
_UNMETERED = {"cost": None, "input_tokens": 0, "output_tokens": 0, "seconds": 0.0}

Decider = Literal["model", "screen", "fallback", "explore", "limit"]


@dataclass(frozen=True)
class Verdict:
    """`probability` is that of ACT. An uncalibrated program has no `threshold`, and gives the model's own answer.

    Where no model decided, `decided_by` says what did, `own_decision` is `decision`, and there is no trace and no call.
    """

    decision: Label
    probability: float
    threshold: float | None
    calibrated: bool
    own_decision: Label
    rationale: str
    trace: list[dict[str, Any]]
    calls: int
    decided_by: Decider = "model"

    @classmethod
    def of(cls, result: Deliberation, module: Deliberator, threshold: float | None) -> Self:
        return cls(
            decision=result["decision"],
            probability=result["probability"],
            threshold=module.threshold_for(threshold),
            calibrated=module.calibration is not None,
            own_decision=result["own_decision"],
            rationale=result["rationale"],
            trace=result.trace,
            calls=sum(len(call.responses) for call in result.calls),
            decided_by=result.decided_by,
        )

    @classmethod
    def by_screen(cls, route: Route, module: Deliberator, threshold: float | None) -> Self:
        """The screen's verdict. As a fallback, on a scenario that it would pass on, it has a threshold of its own."""
        if threshold is None and route.next and module.calibration:
            threshold = module.calibration.fallback_threshold
        return cls.of(Deliberation.of(route, module.threshold_for(threshold)), module, threshold)

    @property
    def overruled(self) -> bool:
        """Whether the readout and threshold went against the model's own words."""
        return self.decision != self.own_decision


@dataclass(frozen=True, slots=True)
class Spend:
    """What a decision takes without the cache, repairs included."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0

    @classmethod
    def of(cls, calls: Sequence[Call]) -> Self:
        responses = [response for call in calls for response in call.responses]
        receipts = [(response.provider_data or {}).get("receipt", _UNMETERED) for response in responses]
        costs = [receipt["cost"] for receipt in receipts]
        totals = {
            key: sum(receipt[key] for receipt in receipts) for key in ("input_tokens", "output_tokens", "seconds")
        }
        return cls(calls=len(receipts), cost=None if None in costs else sum(costs), **totals)


def screen(module: Deliberator, scenario: Scenario, threshold: float | None = None) -> Route:
    """Check a decision's inputs, and score the scenario by the tiers that need no call."""
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"A threshold is a probability from 0 to 1, not {str(threshold)[:40]!r}.")
    try:
        return module.screen(checked_scenario(module, scenario))
    except EncoderError as error:
        raise InputError(f"{error} This program needs it. To do without, compile with --encoder none.") from None


def checked_scenario(module: Deliberator, scenario: Any) -> str:
    """The text that the program reads."""
    text = checked_text(scenario, module.record_fields)
    if module.records_only and isinstance(scenario, str) and is_bare(scenario, module.record_fields):
        names = ", ".join(module.record_fields)
        raise InputError(
            f"This program was compiled on records, and the scenario is plain text. Give its fields: {names}."
        )
    return text


def deliberate(module: Deliberator, models: Models, route: Route, threshold: float | None = None) -> Deliberation:
    """Take a route that `screen` began through the model's tiers."""
    with models.in_use(), as_our_errors():
        return module(scenario=route.text, threshold=threshold, route=route)


def reach_verdict(module: Deliberator, models: Models, route: Route, threshold: float | None = None) -> Verdict:
    return Verdict.of(deliberate(module, models, route, threshold), module, threshold)


def checked_text(scenario: Any, record_fields: Sequence[str] = (), what: str = "scenario") -> str:
    if not isinstance(scenario, str | Mapping | list):
        kinds = "a text, a record of fields or a list of messages"
        raise InputError(f"A {what} is {kinds}, not a {type(scenario).__name__}.")
    try:
        text = scenario_text(scenario, record_fields)
    except FieldError as error:
        raise InputError(str(error)) from None
    except (RecursionError, ValueError):
        raise InputError(f"The {what} is nested too deeply. Give it as text.") from None
    if not text.strip():
        fields = f" This program's fields are {', '.join(record_fields)}." if record_fields else ""
        raise InputError(f"The {what} is empty. Describe it in a few sentences.{fields}")
    if len(text) > MAX_SCENARIO_CHARACTERS:
        raise InputError(f"The {what} is too long: over {MAX_SCENARIO_CHARACTERS:,} characters. Shorten it.")
    if not text.isascii() and _SURROGATE.search(text):
        raise InputError(f"The {what} is not valid Unicode. Give it as UTF-8.")
    return text


@contextmanager
def as_our_errors() -> Iterator[None]:
    """Translate the deliberators' errors, since they import nothing from the rest of this package."""
    try:
        yield
    except BadReply as error:
        repaired = "" if error.problem.startswith(FILTERED) else ", even after a repair"
        raise _bad_reply(f"Bad reply from the model{repaired}", _cause_of(error)) from None
    except MissingEvidenceError as error:
        raise _bad_reply("No verdict", f"{error}.") from None
    except (NoDecisionError, NotARecordError, NeedsTextError, EncoderError) as error:
        raise InputError(str(error)) from None
    except ForeignEvidenceError as error:
        raise foreign_readout(error) from None


def _bad_reply(what: str, cause: str) -> BadReplyError:
    error = BadReplyError(f"{what}: {cause}")
    error.cause = cause
    return error


def _cause_of(error: BadReply) -> str:
    """Why a reply was bad, and what to do about it."""
    if error.problem == CUT_OFF:
        return "it was truncated at the token limit, which hidden reasoning counts against. Raise --max-tokens."
    if error.problem.startswith(FILTERED):
        if "reasoning_extraction" in error.problem:
            return f"{error.problem}. It will not write out its reasoning: use the variant `direct` with --thinking."
        return f"{error.problem}. Reword the scenario, or use another model or provider."
    return f"{error.problem}. Try a stronger model, or a server that follows JSON schemas."


def foreign_readout(cause: object) -> InputError:
    return InputError(
        f"This program does not fit this model: {cause}. A readout belongs to its model and its settings. "
        "Recalibrate it with: ise compile PROGRAM --model MODEL --optimiser none --data DATA --out NEW.json"
    )
