"""Format numbers and short phrases, the same way for a terminal and for a page."""

import math
from collections.abc import Sequence

from ise_dspy.models.meter import Usage
from ise_dspy.stats.intervals import Gain, Interval
from ise_dspy.stats.score import Counts, Score

RATES = {"f1": "F1", "precision": "Precision", "recall": "Recall", "fpr": "FPR"}
VERDICTS = {"consistent": "held", "inconsistent": "refuted", "undecided": "undecided"}
RATES_EXPLAINED = (
    "Recall is the share of needs that it meets. FPR is the share of the other events on which it interrupts."
)


def figure(value: float | None, interval: Interval | None = None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f} [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else f"{value:.3f}"


def rates_of(score: Score) -> list[str]:
    return [figure(getattr(score, rate), score.intervals[rate]) for rate in RATES]


def is_weighted(counts: Counts) -> bool:
    """Whether the rows' weights make its rates differ from what its counts give."""
    return abs(counts.accuracy - (counts.tp + counts.tn) / counts.rows) > 5e-4


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def some(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def shortened(text: str, width: int) -> str:
    return line if len(line := " ".join(text.split())) <= width else f"{line[: width - 1]}…"


def difference(gain: Gain) -> str:
    return f"{gain.delta_f1:+.3f} [{gain.interval[0]:+.3f}, {gain.interval[1]:+.3f}]"


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def dollars(cost: float | None) -> str:
    """To the cent, or to three figures where that is finer, so that small costs stay apart."""
    if cost is None:
        return "unknown"
    return f"${cost:,.{max(2, 2 - math.floor(math.log10(cost))) if cost > 0 else 2}f}"


def verdict_on(gain: Gain, rival: str) -> str:
    """A difference in one sentence, which says plainly when it may be noise."""
    if not gain.significant:
        return f"ΔF1 over {rival} is {difference(gain)}. The interval includes zero, so no gain is shown."
    return f"ΔF1 over {rival} is {difference(gain)}: it is {'better' if gain.delta_f1 > 0 else 'worse'}."


def usage_line(usage: Usage) -> str:
    return (
        f"This run: {usage.calls:,} calls sent and {usage.cached_calls:,} from the cache; "
        f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out; cost {dollars(usage.cost)}."
    )
