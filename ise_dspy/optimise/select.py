"""Step 3 of a compile: choose among the finalists by corpus F1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.errors import IseError
from ise_dspy.evaluation.metrics import f1_of
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.optimise.calibrate import Fit, demo_groups
from ise_dspy.optimise.demos import has_demos
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.result import Finalist
from ise_dspy.programs.file import Goal


@dataclass(frozen=True)
class Selection:
    """`unseen` is the winner's out-of-fold verdicts on the rows that chose it."""

    winner: Fit
    finalists: list[Finalist]
    unseen: list[Outcome]


def select(fits: Sequence[Fit], development: Sequence[Row], tuned_groups: set[str], options: Options) -> Selection:
    """The first fit is the incoming program's. All are judged on the same rows, which none was tuned on."""
    seen = tuned_groups | demo_groups([fit.state for fit in fits], development)
    unseen = [_as_common(outside(fit.outcomes, seen) or fit.outcomes, development) for fit in fits]
    scores, tokens = [f1_of(outcomes) for outcomes in unseen], [_tokens(outcomes) for outcomes in unseen]

    entrants = [index for index, fit in enumerate(fits) if not options.require_demos or has_demos(fit.state)]
    if not entrants:
        raise IseError(
            "The search made no demos, and --require-demos needs them. Try --optimiser labeled, or a --teacher."
        )
    best = min(entrants, key=lambda index: (fits[index].cut.shortfall, -round(scores[index], 9), tokens[index]))
    if not fits[best].cut.meets_goal:
        raise _unreachable(fits[best], options.goal)
    finalists = [
        Finalist(
            name=f"candidate {index}" if index else "incoming",
            f1=scores[index],
            rows=len(unseen[index]),
            tokens=tokens[index],
            meets_goal=fit.cut.meets_goal,
            chosen=index == best,
        )
        for index, fit in enumerate(fits)
    ]
    return Selection(fits[best], finalists, unseen[best])


def outside(outcomes: Sequence[Outcome], groups: set[str]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.row.group not in groups]


def _as_common(outcomes: Sequence[Outcome], development: Sequence[Row]) -> list[Outcome]:
    """The search took both labels equally, so weight what it left until each label is as common as it really is."""
    whole = np.bincount([row.act for row in development], [row.weight for row in development], 2)
    left = np.bincount([outcome.row.act for outcome in outcomes], [outcome.row.weight for outcome in outcomes], 2)

    def weighted(row: Row) -> Row:
        return replace(row, weight=float(row.weight * whole[int(row.act)] / left[int(row.act)]))

    return [replace(outcome, row=weighted(outcome.row), evidence=None) for outcome in outcomes]


def _tokens(outcomes: Sequence[Outcome]) -> float:
    return float(np.mean([outcome.spend.input_tokens + outcome.spend.output_tokens for outcome in outcomes]))


def _unreachable(fit: Fit, goal: Goal) -> IseError:
    """Bad replies score as false alarms and misses, so they alone can put a goal out of reach."""
    cut, bad = fit.cut, [outcome.bad_reply for outcome in fit.outcomes if outcome.bad_reply]
    replies = f" Bad replies count as wrong, and there were {len(bad):,}. {bad[0]}" if bad else ""
    return IseError(
        f"Only never acting can meet {goal}. The best reachable on the development rows is FPR {cut.fpr:.3f} with "
        f"precision {cut.precision:.3f} (F1 {cut.f1:.3f}). Loosen the goal, or change the model.{replies}"
    )
