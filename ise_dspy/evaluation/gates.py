"""Pass or fail a score, as a CI job would. Only a gate that is given can fail."""

from collections.abc import Iterator

from ise_dspy.deliberators.stages.speech import Fraction
from ise_dspy.settings import Settings
from ise_dspy.stats.intervals import Gain
from ise_dspy.stats.score import Score

ROUNDING = 1e-9  # Sums of weights must not tip a rate that is exactly at its limit.


class Gates(Settings):
    min_f1: Fraction | None = None
    max_fpr: Fraction | None = None
    min_recall: Fraction | None = None
    min_precision: Fraction | None = None
    fail_if_worse: bool = False

    def failed(self, score: Score, gain: Gain | None, *, only_acts: bool) -> Iterator[str]:
        """A sentence for each failure. A rate that the rows cannot measure fails, as F1 does on ACTs alone."""
        for name, value, flag, limit in (
            ("F1", None if only_acts else score.f1, "--min-f1", self.min_f1),
            ("The FPR", score.fpr, "--max-fpr", self.max_fpr),
            ("Recall", score.recall, "--min-recall", self.min_recall),
            ("Precision", score.precision, "--min-precision", self.min_precision),
        ):
            side, sign = ("above", 1) if flag.startswith("--max") else ("below", -1)
            if limit is not None and value is None:
                yield f"{name} cannot be measured on these rows, so {flag} {limit:g} is not met. Score a random sample."
            elif limit is not None and value is not None and sign * (value - limit) > ROUNDING:
                yield f"{name} is {value:.4f}, {side} {flag} {limit:g}."
        if self.fail_if_worse and gain and gain.interval[1] < 0:
            low, high = gain.interval
            yield f"It is worse than the other program: ΔF1 is {gain.delta_f1:+.3f} [{low:+.3f}, {high:+.3f}]."


def without_recall(score: Score) -> Score:
    """On the rows that a program acted on, its recall and FPR are 1 however good it is."""
    unknown = dict.fromkeys(("recall", "fpr"))
    categories = {name: counts.model_copy(update=unknown) for name, counts in score.by_category.items()}
    return score.model_copy(update=unknown | {"intervals": score.intervals | unknown, "by_category": categories})
