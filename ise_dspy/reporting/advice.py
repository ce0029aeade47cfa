"""The recommendation in one sentence, and then what a reader must know before acting on it."""

from ise_dspy.fitting.goal import Goal
from ise_dspy.optimise.result import Result
from ise_dspy.reporting.figures import difference, figure, verdict_on
from ise_dspy.stats.intervals import Gain
from ise_dspy.stats.score import Score
from ise_dspy.sweeps.standings import Standings, cost_measure, priced


def sweep_advice(standings: Standings, folds: int, goal: Goal | None) -> list[str]:
    ranked, gain, rival = standings.ranked, standings.gain, standings.strongest_baseline
    if not (ranked and gain and rival and (test := ranked[0].test)):
        return ["No cell has finished, so there is nothing to recommend."]
    best, tied = ranked[0], [cell for cell in ranked if cell.tied]
    advice = [
        _headline(best.name, test, rival, gain.delta_f1 if gain.significant else 0),
        "It was chosen on development F1. " + verdict_on(gain, f"{rival}, the stronger model-free baseline,"),
    ]
    cheapest, cost = next(cell for cell in ranked if cell.name == standings.cheapest_tied), cost_measure(ranked)
    count = f"{len(tied):,} other cell{'s' * (len(tied) != 1)} cannot be told apart from it on these rows."
    if cheapest.versus:
        share = f"{cost(cheapest) / cost(best):.0%} of the {'cost' if priced(ranked) else 'tokens'}"
        advice.append(f"{count} The cheapest is {cheapest.name}, with {share} and ΔF1 {difference(cheapest.versus)}.")
    elif tied:
        advice.append(f"{count} It is the cheapest of them.")
    advice += [f"It is behind {cell.name} on the test rows." for cell in ranked[1:] if _ahead(cell.tied, cell.versus)][
        :1
    ]
    if goal:
        advice.append(f"Every threshold was fitted under {goal}.")
    if standings.nested_f1 is not None:
        advice.append(
            "The folds share their rows, so the winner's score may flatter it. "
            f"Choosing afresh inside each fold scores F1 {figure(standings.nested_f1)}."
        )
    remake = (
        f"To make its program, run `ise compile {best.variant} --optimiser {best.optimiser}` with the same options."
    )
    return [*advice, remake if folds else f"Its program is `{best.folder}/program.json`."]


def program_advice(result: Result) -> list[str]:
    rival = result.strongest_baseline
    gain, goal = result.gains[rival], f", fitted under {result.goal}" if result.goal else ""
    return [
        _headline("this program", result.test["compiled"], rival, gain.delta_f1 if gain.significant else 0),
        verdict_on(gain, f"{rival}, the strongest on the development rows,"),
        f"It acts when P(ACT) is at least {result.threshold:.3f}{goal}.",
    ]


def _headline(name: str, test: Score, rival: str, lead: float) -> str:
    """`lead` is the gain over the rival where that is more than noise."""
    scores = f"F1 {figure(test.f1, test.intervals['f1'])} at FPR {figure(test.fpr)}"
    if lead > 0:
        return f"Ship {name}: it scores {scores}, ahead of {rival}."
    return (
        f"The best choice is {name}, with {scores}, but it {'is behind' if lead else 'is not shown to beat'} {rival}."
    )


def _ahead(tied: bool, versus: Gain | None) -> bool:
    return not tied and versus is not None and versus.delta_f1 > 0
