"""Which cell to ship. Development scores choose it; the test rows only say how good it is, and what it ties with."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from pydantic import BaseModel, computed_field, field_serializer

from ise_dspy.evaluation.metrics import f1_of, gain, mcnemar, score, tally
from ise_dspy.evaluation.outcomes import Outcome, always_act
from ise_dspy.fitting.goal import CAPS, EPSILON, Goal
from ise_dspy.stats.intervals import Gain
from ise_dspy.stats.score import Latency, Score
from ise_dspy.stats.significance import LEVEL, McNemar, holm, reversed_gain, shown_within
from ise_dspy.sweeps.folder import Entry, Folder
from ise_dspy.sweeps.ranking import BASELINES, Merit, Merits, merits_of

MARGIN = 0.05  # The F1 that a cheaper cell may lose.


class Standing(BaseModel):
    """A line of the leaderboard. `versus` and `mcnemar` set it against the first, and `tied` is too close to call.

    `development_merit` is F1 unless the goal prices false alarms. `breaks` names the caps broken on the test rows.
    """

    name: str
    development_f1: float | None = None
    development_merit: float | None = None
    test: Score | None = None
    breaks: list[str] = []
    untuned_f1: float | None = None
    untuned_fpr: float | None = None
    versus: Gain | None = None
    mcnemar: McNemar | None = None
    tied: bool = False

    @property
    def f1(self) -> float:
        return self.test.f1 if self.test else 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def latency(self) -> Latency | None:
        return self.test.latency if self.test else None

    @field_serializer("test")
    def _repeatable(self, test: Score | None) -> Any:
        """Latency stands beside the score, so that two runs of one sweep give equal scores."""
        return test and test.model_dump(exclude={"latency"})


class CellStanding(Standing, Entry):
    pass


class Spread(BaseModel):
    """Test F1 over the seeds of one model, variant and optimiser."""

    model: str
    variant: str
    optimiser: str
    screen: bool
    seeds: int
    mean: float
    deviation: float
    lowest: float
    highest: float


class Standings(BaseModel):
    """`recommended` is the best cell, and not worth shipping if it is `no_better_than` a baseline.

    `gain` is its own over `strongest_baseline`. `cheapest_tied` is the cheapest cell shown to be within `margin` of it.

    Under folds every row is some fold's development row, so the choice has seen them all. `nested_f1` owes nothing to
    that: it scores each fold's rows with the cell that its own development rows chose.
    """

    cells: list[CellStanding]
    baselines: list[Standing] = []
    recommended: str | None = None
    no_better_than: str | None = None
    cheapest_tied: str | None = None
    margin: float = MARGIN
    strongest_baseline: str | None = None
    gain: Gain | None = None
    nested_f1: float | None = None
    spread: list[Spread] = []

    @property
    def ranked(self) -> list[CellStanding]:
        """The finished cells, best first by development merit. Of equals, the cheaper comes first."""
        done = [cell for cell in self.cells if cell.test]
        cost = cost_measure(done)
        return sorted(done, key=lambda cell: (-round(cell.development_merit or 0, 9), cost(cell)))


def standings_of(folder: Folder) -> Standings:
    entries = folder.manifest().cells
    done = [entry for entry in entries if entry.status == "done"]
    if not done:
        return Standings(cells=[CellStanding(**dict(entry)) for entry in entries])
    outcomes, goal = {entry.name: folder.outcomes(entry, traces=False) for entry in done}, folder.summary(done[0]).goal
    merits = merits_of(folder, done, goal)
    found = Standings(cells=[_standing(folder, entry, outcomes.get(entry.name), merits, goal) for entry in entries])
    best, *others = ranked = found.ranked
    ours = outcomes[best.name]
    plain = {"always-act": always_act([one.row for one in ours]), "tfidf": folder.outcomes(best, "tfidf")}
    found.baselines = [Standing(name=one, **_figures(plain[one], merits[best.name][one], goal)) for one in BASELINES]
    _set_against(ours, others, outcomes)
    _set_against(ours, found.baselines, plain)

    rival = strongest(found.baselines, calls_model=best.calls_model)
    found.recommended, found.strongest_baseline, found.gain = best.name, rival.name, gain(ours, plain[rival.name])
    found.no_better_than = None if beats(best, rival) else rival.name
    near = [cell for cell in others if _will_do(cell, best, outcomes[cell.name])]
    found.cheapest_tied = min([best, *near], key=cost_measure(ranked)).name
    found.nested_f1 = _nested_f1(folder, ranked, outcomes, merits)
    found.spread = _spread(ranked)
    return found


def broken_caps(goal: Goal, test: Score) -> list[str]:
    def breaks(cap: str, limit: float | None, value: float | None) -> bool:
        return limit is not None and value is not None and (value - limit) * (1 if cap == "max_fpr" else -1) > EPSILON

    return [cap for cap, name in CAPS.items() if breaks(cap, getattr(goal, cap), getattr(test, name))]


def strongest(baselines: Sequence[Standing], *, calls_model: bool) -> Standing:
    """The one to beat. Always acting is no rival where it breaks the goal, and a screen alone is none to itself."""
    always, text = baselines
    if not calls_model:
        return always
    return text if always.breaks else max(always, text, key=lambda one: one.development_merit or 0)


def beats(ours: Standing, rival: Standing) -> bool:
    """On the development rows."""
    ahead = (ours.development_merit or 0) > (rival.development_merit or 0) + EPSILON
    return ahead or (rival.name == "always-act" and bool(rival.breaks))


def priced(standings: Sequence[Standing]) -> bool:
    """Whether dollars can rank these. An embedded model is free, and a private one's price may be unknown."""
    costs = [one.test.per_decision.cost for one in standings if one.test and one.test.per_decision.calls]
    return bool(costs) and all(costs)


def cost_measure(standings: Sequence[Standing]) -> Callable[[Standing], float]:
    """What a decision takes: dollars where all are `priced`, and otherwise tokens."""
    in_dollars = priced(standings)

    def cost(standing: Standing) -> float:
        assert standing.test is not None
        spent = standing.test.per_decision
        return (spent.cost or 0.0) if in_dollars else spent.input_tokens + spent.output_tokens

    return cost


def _standing(
    folder: Folder, entry: Entry, outcomes: Sequence[Outcome] | None, merits: Merits, goal: Goal
) -> CellStanding:
    if outcomes is None:
        return CellStanding(**dict(entry))
    standing = CellStanding(**dict(entry), **_figures(outcomes, merits[entry.name]["compiled"], goal))
    if entry.calls_model:
        untuned = score(folder.outcomes(entry, "untuned", traces=False))
        standing.untuned_f1, standing.untuned_fpr = untuned.f1, untuned.fpr
    return standing


def _figures(outcomes: Sequence[Outcome], merit: Merit, goal: Goal) -> dict[str, Any]:
    test = score(outcomes)
    return {
        "development_f1": merit.f1,
        "development_merit": merit.merit,
        "test": test,
        "breaks": broken_caps(goal, test),
    }


def _will_do(cell: Standing, best: Standing, outcomes: Sequence[Outcome]) -> bool:
    """Whether it is shown to be nearly as good as the best, and keeps every cap that the best keeps."""
    assert cell.versus is not None
    close = (cell.development_merit or 0) >= (best.development_merit or 0) - MARGIN
    return close and {*cell.breaks} <= {*best.breaks} and shown_within(MARGIN, cell.versus, tally(outcomes).by_group)


def _set_against(best: Sequence[Outcome], family: Sequence[Standing], outcomes: Mapping[str, list[Outcome]]) -> None:
    gains = [reversed_gain(gain(best, outcomes[one.name])) for one in family]
    for one, versus, p_value in zip(family, gains, holm([versus.p_value for versus in gains]), strict=True):
        one.versus, one.mcnemar, one.tied = versus, mcnemar(outcomes[one.name], best), p_value > LEVEL


def _nested_f1(
    folder: Folder, ranked: Sequence[CellStanding], outcomes: Mapping[str, list[Outcome]], merits: Merits
) -> float | None:
    sizes = [fold.test["compiled"].rows for fold in folder.results(ranked[0])]
    if len(sizes) == 1 or len(ranked) == 1:
        return None
    chosen: list[Outcome] = []
    cheapest_first = sorted(ranked, key=cost_measure(ranked))
    for fold, size in enumerate(sizes):
        winner = max(cheapest_first, key=lambda cell: round(merits[cell.name]["compiled"].by_fold[fold], 9))
        chosen += outcomes[winner.name][len(chosen) : len(chosen) + size]
    return f1_of(chosen)


def _spread(ranked: Sequence[CellStanding]) -> list[Spread]:
    scores = defaultdict(list)
    for cell in ranked:
        assert cell.test is not None
        scores[cell.model, cell.variant, cell.optimiser, cell.screen].append(cell.test.f1)
    return [
        Spread(
            model=model,
            variant=variant,
            optimiser=optimiser,
            screen=screen,
            seeds=len(values),
            mean=fmean(values),
            deviation=stdev(values),
            lowest=min(values),
            highest=max(values),
        )
        for (model, variant, optimiser, screen), values in scores.items()
        if len(values) > 1
    ]
