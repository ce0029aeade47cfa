"""What the user wants of a program: the merit to maximise, the caps to keep, and the budget of calls."""

import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from ise_dspy.deliberators.stages.signature import Frozen
from ise_dspy.deliberators.stages.speech import Fraction
from ise_dspy.errors import InputError
from ise_dspy.settings import Settings
from ise_dspy.stats.rates import Floats, Rate, rate

EPSILON = 1e-9
DEFAULT_TOLERANCE = 0.01
DEFAULT_CONFIDENCE = 0.9
CAPS: dict[str, Rate] = {"max_fpr": "fpr", "min_precision": "precision", "min_recall": "recall"}

Cost = Annotated[float, Field(gt=0, le=1e6)]
Confidence = Annotated[float, Field(ge=0.5, lt=1)]


class Groups(NamedTuple):
    """How many independent groups some rows are worth: those with an ACT, those with an ABSTAIN, and all."""

    act: float
    abstain: float
    all: float


class Goal(Frozen):
    """The best F1 that keeps the caps or, with a `false_alarm_cost` in missed ACTs, the least cost.

    A cap holds on new rows with the given `confidence`. At 0.5, or with none, the cap itself is the aim.
    """

    max_fpr: Fraction | None = None
    min_precision: Fraction | None = None
    min_recall: Fraction | None = None
    false_alarm_cost: Cost | None = None
    confidence: Confidence | None = None

    def __bool__(self) -> bool:
        return self.capped or self.false_alarm_cost is not None

    def __str__(self) -> str:
        return " and ".join(f"--{name.replace('_', '-')} {value:g}" for name, value in self if value is not None)

    @property
    def capped(self) -> bool:
        return bool(self._error_rates)

    @property
    def bounded(self) -> bool:
        """Whether its caps apply to a confidence bound, and not to the observed rate."""
        return self.capped and (self.confidence or 0) > 0.5

    def without_confidence(self) -> Self:
        return self.model_copy(update={"confidence": None})

    def merit(self, counts: Floats) -> Floats:
        """F1, or the share of the cost of never acting that is saved. Both are 1 where nothing is wrong."""
        if self.false_alarm_cost is None:
            return rate("f1", counts)
        tp, fp, fn, _ = np.moveaxis(counts, -1, 0)
        return (tp - self.false_alarm_cost * fp) / np.maximum(tp + fn, EPSILON)

    def shortfall(self, counts: Floats, groups: Groups | None = None) -> Floats:
        """How far the counts are from the caps; zero where they keep them. With `groups`, it heeds `confidence`."""
        worst = np.zeros(np.shape(counts)[:-1])
        for name, allowed in self._error_rates.items():
            errors = _errors(name, counts)
            if self.bounded and self.confidence and groups:
                errors = _upper_bound(errors, _trials(name, counts, groups), self.confidence)
            worst = np.maximum(worst, errors - allowed)
        return np.where(worst > EPSILON, worst, 0.0)

    def shown_broken(self, counts: Floats, groups: Groups) -> bool:
        """Whether some rate is past its cap by more than chance explains."""
        return any(
            1 - _upper_bound(1 - _errors(name, counts), _trials(name, counts, groups), DEFAULT_CONFIDENCE) > allowed
            for name, allowed in self._error_rates.items()
        )

    def price(self, f1: float, threshold: float) -> float:
        """What a false alarm costs, where it and a miss cost 1 together.

        That is also the best threshold on a calibrated probability: F/2 for an F1 of F. So where a cap has pushed the
        threshold further, the threshold is the price.
        """
        cost = self.false_alarm_cost
        price = f1 / 2 if cost is None else cost / (1 + cost)
        pushed_up = threshold > price and (self.max_fpr is not None or self.min_precision is not None)
        pushed_down = threshold < price and self.min_recall is not None
        return min(max(threshold if pushed_up or pushed_down else price, 0.01), 0.99)

    def check_enough(self, groups: Groups, share: float = 1.0) -> None:
        """Refuse a confidence that even a faultless program could not earn. `share` of the rows set the threshold."""
        for label, have, needed, instead in self._lacking(groups):
            raise InputError(
                f"There are too few rows to show {self}. The threshold must be set on at least {needed:,} "
                f"independent {label} rows, and there are {have:,.0f}. Add at least "
                f"{math.ceil((needed - have) / share - EPSILON):,} more {label} rows to the development rows, {instead}"
            )

    def check_enough_answers(self, groups: Groups, answers: int = 0) -> None:
        """The same for a random sample of people's `answers`. Half of the questions of `--ask` are random."""
        for label, have, needed, instead in self._lacking(groups):
            more = math.ceil((needed - have) / max(have / max(answers or groups.all, 1), 0.2) * 1.1)
            raise InputError(
                f"There are too few answers from people to show {self}, and a model's labels cannot back a cap. It "
                f"takes {needed:,} independent {label} answers in the random sample, and there are {have:,.0f}. Ask "
                f"about {2 * more:,} more, with `ise label FILE --out FILE --ask {2 * more}`, {instead}"
            )

    def _lacking(self, groups: Groups) -> Iterator[tuple[str, float, int, str]]:
        """For each cap with too few groups: their label, how many there are and must be, and what else to do."""
        doubt = 1 - (self.confidence or 0)
        for cap, name in CAPS.items():
            if not self.bounded or (allowed := self._error_rates.get(name)) is None:
                continue
            if allowed == 0:
                raise InputError(f"No number of rows can show {self}. Allow some errors, or give --confidence 0.5.")
            label, have = ("ABSTAIN", groups.abstain) if name == "fpr" else ("ACT", groups.act)
            needed = math.ceil(math.log(doubt) / math.log(max(1 - allowed, EPSILON)) - EPSILON)
            if have < needed - EPSILON:
                errors = math.ceil(100 * (1 - doubt ** (1 / have))) / 100 if have else 1
                backed = f"--{cap.replace('_', '-')} {errors if name == 'fpr' else round(1 - errors, 2):g}"
                looser = f"or use {backed}, which these can back, " if errors < 1 else ""
                yield label, have, needed, f"{looser}or give --confidence 0.5 to aim at the cap itself."

    @property
    def _error_rates(self) -> dict[Rate, float]:
        """Each cap, as the greatest share of errors that it allows."""
        caps = {name: value for cap, name in CAPS.items() if (value := getattr(self, cap)) is not None}
        return {name: value if name == "fpr" else 1 - value for name, value in caps.items()}


class CallBudget(Frozen):
    """The best merit within `max_mean_calls`, or else the fewest calls within `gate_tolerance` of the best merit."""

    max_mean_calls: Annotated[float, Field(ge=0)] | None = None
    gate_tolerance: Fraction = DEFAULT_TOLERANCE

    @property
    def forbids_calls(self) -> bool:
        return self.max_mean_calls == 0

    def check(self, variant: str, *, screen: bool, gate: bool) -> None:
        if self.max_mean_calls is None or screen:
            return
        if not gate:
            raise InputError(
                f"{variant} has no gate, so --max-mean-calls does not apply. Compile with --screen, or use ise-gated."
            )
        if self.max_mean_calls < 1:
            raise InputError("A first look always takes a call, so --max-mean-calls below 1 needs --screen.")


class GoalOptions(Settings):
    """The flags that make a `Goal` and a `CallBudget`."""

    max_fpr: Fraction | None = None
    min_precision: Fraction | None = None
    min_recall: Fraction | None = None
    false_alarm_cost: Cost | None = None
    confidence: Confidence | None = None
    max_mean_calls: float | None = Field(None, ge=0)
    gate_tolerance: Fraction = DEFAULT_TOLERANCE

    @property
    def goal(self) -> Goal:
        return self._with_confidence(Goal(**self.model_dump(include=set(Goal.model_fields))))

    @property
    def budget(self) -> CallBudget:
        return CallBudget(**self.model_dump(include=set(CallBudget.model_fields)))

    def goal_after(self, earlier: Goal) -> Goal:
        """A new goal replaces the whole of a program's own. Without one, its caps are not dropped in silence."""
        goal = self.goal or self._with_confidence(earlier)
        if goal.confidence and not goal.capped:
            raise InputError("--confidence needs a cap to be confident of: --max-fpr, --min-recall or --min-precision.")
        return goal

    def budget_after(self, earlier: CallBudget) -> CallBudget:
        """Each part of a program's own budget stays, unless it is given anew."""
        return earlier.model_copy(update=self.model_dump(include=set(CallBudget.model_fields), exclude_unset=True))

    def _with_confidence(self, goal: Goal) -> Goal:
        confidence = self.confidence or goal.confidence or (DEFAULT_CONFIDENCE if goal.capped else None)
        return goal.model_copy(update={"confidence": confidence})


def _errors(name: Rate, counts: Floats) -> Floats:
    return rate(name, counts) if name == "fpr" else 1 - rate(name, counts)


def _trials(name: Rate, counts: Floats, groups: Groups) -> Floats | float:
    if name == "precision":
        return groups.all * counts[..., :2].sum(axis=-1) / counts.sum(axis=-1)
    return groups.abstain if name == "fpr" else groups.act


def _upper_bound(share: Floats, trials: Floats | float, confidence: float) -> Floats:
    """Clopper and Pearson's exact bound. A group whose rows are partly wrong counts as part of an error."""
    from scipy.special import betaincinv  # Deciding needs a goal, and never SciPy.

    right = (1 - share) * trials
    return np.where(right > EPSILON, betaincinv(trials - right + 1, np.maximum(right, EPSILON), confidence), 1.0)
