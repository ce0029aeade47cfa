"""How a figure is written, in a terminal and on a page alike."""

from ise_dspy.models.meter import Usage
from ise_dspy.stats.intervals import Gain, Interval


def figure(value: float | None, interval: Interval | None = None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f} [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else f"{value:.3f}"


def difference(gain: Gain) -> str:
    return f"{gain.delta_f1:+.3f} [{gain.interval[0]:+.3f}, {gain.interval[1]:+.3f}]"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or cost == 0 else f"${cost:.5f}"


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
