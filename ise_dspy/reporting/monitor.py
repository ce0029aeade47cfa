"""Show a log's summary in a terminal."""

from ise_dspy.evaluation.activity import Activity
from ise_dspy.evaluation.monitor import Monitoring
from ise_dspy.reporting.console import say, show_notes, show_table
from ise_dspy.reporting.figures import dollars, figure

DAYS_SHOWN = 30


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def show_monitoring(result: Monitoring) -> None:
    if not result.days:
        say(
            "The log holds no decision yet." if result.user is None else f"The log holds no decision for {result.user}."
        )
        return
    whose = "" if result.user is None else f" for {result.user}"
    say(f"{result.decisions:,} decisions{whose}, {result.feedback:,} with feedback, by UTC day", "bold")
    deciders = list(result.decided_by)

    def row(name: object, part: Activity) -> list[object]:
        return [
            name,
            f"{part.decisions:,}",
            "-" if part.act_share is None else f"{part.act_share:.1%}",
            *(f"{part.decided_by.get(one, 0):,}" for one in deciders),
            dollars(part.cost),
            f"{part.latency.median * 1000:,.0f}, {part.latency.p95 * 1000:,.0f}" if part.latency else "-",
            f"{sum(part.faults.values()):,}",
            f"{part.feedback:,}",
            figure(part.precision),
        ]

    headers = ["Day", "Decisions", "ACT", *map(str.title, deciders), "Cost", "Median, p95 ms", "Faults", "Rated"]
    rows = [*(row(day.day, day) for day in result.days[-DAYS_SHOWN:]), row("all", result)]
    show_table([*headers, "Precision"], rows, bold="all")
    say()
    if len(result.days) > DAYS_SHOWN:
        say(f"These are the newest {DAYS_SHOWN} of {len(result.days):,} days. --json has them all.")
    if result.held:
        say(f"Held: {counted(result.held)}. Of those, {result.told_later:,} were told later.")
    if result.urgent_passed:
        say(f"Urgent events that passed a hold: {result.urgent_passed:,}.")
    if result.faults:
        say(f"Faults: {counted(result.faults)}.")
    if result.recall is not None:
        say(f"With the explored decisions, the feedback implies a recall of {result.recall:.2f}.")
    if (drift := result.drift) and not (drift.scores.drifted or (drift.strangers and drift.strangers.drifted)):
        say(f"The newest {drift.decisions:,} decisions of program {result.program} score like its compile's rows.")
    show_notes(result.warnings, result.notices)
