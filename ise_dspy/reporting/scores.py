"""Show scores in a terminal."""

from ise_dspy.evaluation.evaluate import Evaluation
from ise_dspy.evaluation.solve import MethodScores
from ise_dspy.reporting.console import heading, say, show_notes, show_table
from ise_dspy.reporting.figures import RATES, dollars, figure, is_weighted, rates_of, usage_line, verdict_on
from ise_dspy.stats.score import Score


def show_evaluation(result: Evaluation) -> None:
    state = "compiled" if result.calibrated else "untuned and uncalibrated"
    say(f"{result.variant} ({state}) on {result.model}", "bold")
    rows = "rows" if result.split in (None, "all") else f"{result.split} rows"
    heading(f"{result.rows:,} {rows} of {result.data}, with 95% intervals")
    scores = {"program": result} | ({"against": result.against.score} if result.against else {})
    table = [[name, *rates_of(score), score.bad_replies] for name, score in scores.items()]
    show_table(["", *RATES.values(), "Bad replies"], table)
    if result.against:
        say()
        say(verdict_on(result.against, "the other program"), "bold")
    show_details(result)
    say(usage_line(result.usage))
    show_notes(result.warnings, result.notices)


def show_details(score: Score, whose: str = "") -> None:
    """Results by category, the causes of bad replies, and what a decision takes."""
    heading(f"By category{whose}")
    rows = [
        [name, part.rows, part.tp, part.fn, part.fp, part.tn, figure(part.recall), figure(part.fpr)]
        for name, part in [*score.by_category.items(), ("all", score)]
    ]
    show_table(["", "Rows", "Hits", "Misses", "False alarms", "Rightly quiet", "Recall", "FPR"], rows)
    say()
    if any(map(is_weighted, [score, *score.by_category.values()])):
        say("The counts are of rows. The rates use the rows' weights, so they differ from what the counts give.")
    for cause, count in score.bad_reply_causes.items():
        say(f"{count:,} bad replies, scored as wrong answers: {cause}", "yellow")
    if score.screened is not None:
        say(f"The screen settled {score.screened:.0%} of the rows, with no call.")
    if score.deliberated is not None:
        say(f"{score.deliberated:.0%} of the rows went past the gate to deliberate.")
    each = score.per_decision
    latency = f"; {score.latency.median:.2f} s median, {score.latency.p95:.2f} s at p95" if score.latency else ""
    say(
        f"A decision, uncached: {each.calls:.2f} calls; {each.input_tokens:,.0f} tokens in and "
        f"{each.output_tokens:,.0f} out{latency}. The cost of 1,000 is {dollars(each.cost and 1000 * each.cost)}."
    )


def show_methods(result: MethodScores) -> None:
    say(f"Answers from {result.model}, with 95% intervals", "bold")
    rows = []
    for name, one in result.methods.items():
        correct, accuracy = f"{one.correct} of {one.rows}", figure(one.accuracy, one.interval)
        rows.append([name, correct, accuracy, one.bad_replies, f"{one.mean_calls:.1f}"])
    show_table(["Method", "Correct", "Accuracy", "Bad replies", "Calls"], rows)
    say()
    say(usage_line(result.usage))
