"""Error analysis: what a prompt got wrong, and a sample of that for the teacher."""

import random
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import stats

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.deliberators.tiers.readout import Readout
from ise_dspy.fitting.table import MODEL_TIERS
from ise_dspy.fitting.thresholds import best_threshold
from ise_dspy.optimise.development import Development, Outcomes
from ise_dspy.optimise.reward import Reward

UNCALIBRATED = Cascade(tiers=tuple(Readout(name=name, bias=-1, weights={"decision": 2}) for name in MODEL_TIERS))
MISTAKE_SHARE = 0.625  # Of a sample, at most. On noisy data many mistakes are doubtful labels, and need a background.
LEAST_OF_EACH = 8


@dataclass(frozen=True)
class ErrorAnalysis:
    """A prompt's replies, as a reward judges them. Rows are named by their ids."""

    reward: Reward
    margins: dict[str, float]  # How far each row lies on the right side of the threshold.
    wrong: set[str]  # Their verdict is wrong out of fold.
    rescued: set[str]  # The model decided these wrongly, and only the threshold put that right.

    @classmethod
    def of(cls, development: Development, state: State, outcomes: Outcomes) -> Self:
        # A readout on a hidden state overfits its own rows, and that state shifts with the prompt.
        fitted = development.fit(state, outcomes, hidden=False)
        goal = development.options.goal.without_confidence()
        labels = fitted.method.usable(development.labels, unseen=False)
        point = best_threshold(labels, fitted.method, {}, goal)
        share = float(np.average(labels.act, weights=labels.weight))
        price = goal.price(max(point.rate("f1"), 2 * share / (1 + share)), point.threshold)
        reward = Reward(fitted.cascade.model_copy(update={"threshold": point.threshold}), price, share)
        probability, threshold = fitted.method.tiers["final"].out_of_fold, point.threshold
        own = development.replies(state, outcomes).uncalibrated().tiers["final"].out_of_fold
        if at_chance(outcomes):  # Then the readout is flat or noise, and would hide a candidate that is not.
            reward, probability, threshold = replace(reward, cascade=UNCALIBRATED), own, 0.5
        answered = [(index, row) for index, row in enumerate(development.rows) if not np.isnan(probability[index])]
        wrong = {row.id for index, row in answered if (probability[index] >= threshold) != row.act}
        return cls(
            reward,
            {row.id: (probability[index] - threshold) * (1 if row.act else -1) for index, row in answered},
            wrong,
            {row.id for index, row in answered if own[index] != row.act} - wrong,
        )

    @cached_property
    def mistakes(self) -> set[str]:
        return self.wrong | self.rescued

    def sample(self, rows: list[Row], most: int, rng: random.Random) -> tuple[list[Row], list[Row]]:
        """Up to `most` rows to try revisions on, and then the other mistakes. Both have typical rows mixed in.

        They are drawn at random, so that the worst labels do not fill them.
        """
        shuffled = rng.sample(rows, len(rows))
        mistakes = [row for row in shuffled if row.id in self.wrong]
        count = min(max(len(mistakes), LEAST_OF_EACH), max(1, round(most * MISTAKE_SHARE)))
        mistakes += [row for row in shuffled if row.id in self.rescued]
        first, further = mistakes[:count], mistakes[count:]
        typical = [row for row in shuffled if row.id in self.margins and row.id not in self.mistakes]
        beside = min(max(len(first), LEAST_OF_EACH), most - len(first)) if first else 0
        sample, others = first + typical[:beside], further + typical[beside : beside + len(further)]
        return rng.sample(sample, len(sample)), rng.sample(others, len(others))


def at_chance(outcomes: Outcomes) -> bool:
    """Whether neither the model's decisions nor its probabilities rank ACT rows above the others."""
    answered = [outcome for outcome in outcomes.values() if outcome.decision]
    sides = [[outcome for outcome in answered if outcome.row.act == act] for act in (True, False)]
    if not all(sides):
        return True
    decisions = [[float(outcome.acts) for outcome in side] for side in sides]
    probabilities = [[outcome.probability for outcome in side] for side in sides]
    with np.errstate(all="ignore"):
        tests = [stats.mannwhitneyu(*values, alternative="greater") for values in (decisions, probabilities)]
    return not any(test.pvalue < 0.025 for test in tests)
