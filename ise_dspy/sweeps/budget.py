"""What a sweep is likely to cost, and how its caps are shared out among its cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ise_dspy.models.meter import Usage
from ise_dspy.models.options import LimitOptions
from ise_dspy.optimise.estimate import Estimate, estimate
from ise_dspy.optimise.optimisers.few_shot import CalibrateOnly
from ise_dspy.sweeps.cell import Attempt, shares_replies
from ise_dspy.sweeps.plan import Cell, Plan


@dataclass
class Budget:
    """The sweep's caps, less what has been spent and what running cells may yet spend."""

    limits: LimitOptions
    usage: Usage = field(default_factory=Usage)
    charged: float = 0.0
    held: list[LimitOptions] = field(default_factory=list)

    @property
    def capped(self) -> bool:
        return self.limits.max_calls is not None or self.limits.max_cost is not None

    def left(self) -> LimitOptions:
        calls = self.usage.calls + sum(one.max_calls or 0 for one in self.held)
        cost = self.charged + sum(one.max_cost or 0 for one in self.held)
        return self.allowance((self.limits.max_calls or 0) - calls, (self.limits.max_cost or 0) - cost)

    def allowance(self, calls: int, cost: float) -> LimitOptions:
        """The sweep's limits, with these in place of whichever caps it has."""
        caps = {"max_calls": max(calls, 0), "max_cost": max(cost, 0.0)}
        return self.limits.model_copy(update={n: cap for n, cap in caps.items() if getattr(self.limits, n) is not None})

    def covers(self, wanted: LimitOptions) -> bool:
        left = self.left()
        return (wanted.max_calls or 0) <= (left.max_calls or 0) and (wanted.max_cost or 0) <= (left.max_cost or 0)

    def hold(self, allowance: LimitOptions) -> LimitOptions:
        self.held.append(allowance)
        return allowance

    def pay(self, attempt: Attempt) -> None:
        self.usage += attempt.usage
        self.charged += attempt.charged


def estimate_of(plan: Plan, cells: Sequence[Cell]) -> Estimate:
    """The expected figures count the untuned prompt's replies once where cells or folds share them."""
    return sum(_estimates(plan, cells), Estimate())


def _estimates(plan: Plan, cells: Sequence[Cell]) -> Iterator[Estimate]:
    paid = set()
    for cell in (cell for cell in cells if not cell.options.budget.forbids_calls):
        for fold, splits in enumerate(plan.divisions):
            job = cell.job(splits)
            whole, samples = estimate(job), job.roles["target"].settings["temperature"] != 0
            seed, part = cell.options.seed if samples else None, None if shares_replies(cell) else fold
            replies = (cell.model, cell.state.variant, seed, part)
            if replies in paid and cell.options.cache:
                whole = _without(whole, estimate(replace(job, optimiser=CalibrateOnly())))
            paid.add(replies)
            yield whole


def _without(whole: Estimate, part: Estimate) -> Estimate:
    expected = {name: value for name, value in whole if name.startswith("expected") and value is not None}
    return whole.model_copy(update={name: value - getattr(part, name) for name, value in expected.items()})
