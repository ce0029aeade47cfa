"""Which cell to ship. Development scores choose it; the test rows only say how good it is, and what it ties with."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from pydantic import BaseModel, Field, computed_field, field_serializer

from ise_dspy.evaluation.metrics import f1_of, gain, mcnemar, score, totals
from ise_dspy.evaluation.outcomes import Outcome, always_act
from ise_dspy.stats.intervals import Gain
from ise_dspy.stats.score import Latency, Score
from ise_dspy.stats.significance import LEVEL, McNemar, holm, reversed_gain
from ise_dspy.sweeps.folder import Entry, Folder


class Standing(BaseModel):
    """A line of the leaderboard. `versus` and `mcnemar` set it against the recommended cell."""

    name: str
    development_f1: float | None = None
    test: Score | None = None
    untuned_f1: float | None = None
    versus: Gain | None = None
    mcnemar: McNemar | None = None
    tied: bool = False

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
    seeds: int
    mean: float
    deviation: float
    lowest: float
    highest: float


class Standings(BaseModel):
    """`recommended` and `cheapest_tied` name cells. `gain` is the former's over `strongest_baseline`.

    Under folds every row is some fold's development row, so the choice has seen them all. `nested_f1` owes nothing to
    that: it scores each fold's rows with the cell that its own development rows chose.
    """

    cells: list[CellStanding]
    baselines: list[Standing] = Field(default_factory=list)
    recommended: str | None = None
    cheapest_tied: str | None = None
    strongest_baseline: str | None = None
    gain: Gain | None = None
    nested_f1: float | None = None
    spread: list[Spread] = Field(default_factory=list)

    @property
    def ranked(self) -> list[CellStanding]:
        """The finished cells, best first by development F1. Of equals, the cheaper comes first."""
        done = [cell for cell in self.cells if cell.test]
        cost = cost_measure(done)
        return sorted(done, key=lambda cell: (-round(cell.development_f1 or 0, 9), cost(cell)))


def standings_of(folder: Folder) -> Standings:
    entries = folder.manifest().cells
    outcomes = {entry.name: folder.outcomes(entry, traces=False) for entry in entries if entry.status == "done"}
    found = Standings(cells=[_standing(folder, entry, outcomes.get(entry.name)) for entry in entries])
    if not outcomes:
        return found
    best, *others = ranked = found.ranked
    summary, ours = folder.summary(best), outcomes[best.name]
    plain = {"always-act": always_act([one.row for one in ours]), "tfidf": folder.outcomes(best, "tfidf")}
    found.baselines = [
        Standing(name=name, development_f1=summary.development_f1[name], test=score(one)) for name, one in plain.items()
    ]
    _set_against(ours, others, outcomes)
    _set_against(ours, found.baselines, plain)

    found.recommended = best.name
    found.cheapest_tied = min([best, *(cell for cell in others if cell.tied)], key=cost_measure(ranked)).name
    # Always acting is the same on any rows, and is no rival where it breaks the user's goal.
    rivals = found.baselines[bool(summary.goal.shortfall(totals(plain["always-act"]))) :]
    found.strongest_baseline = max(rivals, key=lambda one: one.development_f1 or 0).name
    found.gain = gain(ours, plain[found.strongest_baseline])
    found.nested_f1 = _nested_f1(folder, ranked, outcomes, len(summary.thresholds))
    found.spread = _spread(ranked)
    return found


def priced(standings: Sequence[Standing]) -> bool:
    """Whether dollars can rank these. An embedded model is free, and a private one's price may be unknown."""
    return all(one.test and one.test.per_decision.cost for one in standings)


def cost_measure(standings: Sequence[Standing]) -> Callable[[Standing], float]:
    """What a decision takes: dollars where all are `priced`, and otherwise tokens."""
    in_dollars = priced(standings)

    def cost(standing: Standing) -> float:
        assert standing.test is not None
        spent = standing.test.per_decision
        return (spent.cost or 0.0) if in_dollars else spent.input_tokens + spent.output_tokens

    return cost


def _standing(folder: Folder, entry: Entry, outcomes: Sequence[Outcome] | None) -> CellStanding:
    if outcomes is None:
        return CellStanding(**dict(entry))
    return CellStanding(
        **dict(entry),
        development_f1=folder.summary(entry).development_f1["compiled"],
        test=score(outcomes),
        untuned_f1=f1_of(folder.outcomes(entry, "untuned", traces=False)),
    )


def _set_against(best: Sequence[Outcome], family: Sequence[Standing], outcomes: Mapping[str, list[Outcome]]) -> None:
    gains = [reversed_gain(gain(best, outcomes[one.name])) for one in family]
    for one, versus, p_value in zip(family, gains, holm([versus.p_value for versus in gains]), strict=True):
        one.versus, one.mcnemar, one.tied = versus, mcnemar(outcomes[one.name], best), p_value > LEVEL


def _nested_f1(
    folder: Folder, ranked: Sequence[CellStanding], outcomes: Mapping[str, list[Outcome]], folds: int
) -> float | None:
    if folds == 1 or len(ranked) == 1:
        return None
    chosen: list[Outcome] = []
    for fold in range(1, folds + 1):
        results = {cell.name: folder.fold_result(cell, fold) for cell in ranked}
        inner = {name: next(one for one in result.finalists if one.chosen) for name, result in results.items()}
        name = max(inner, key=lambda name: (round(inner[name].f1, 9), -inner[name].tokens))
        chosen += outcomes[name][len(chosen) : len(chosen) + results[name].test["compiled"].rows]
    return f1_of(chosen)


def _spread(ranked: Sequence[CellStanding]) -> list[Spread]:
    scores = defaultdict(list)
    for cell in ranked:
        assert cell.test is not None
        scores[cell.model, cell.variant, cell.optimiser].append(cell.test.f1)
    return [
        Spread(
            model=model,
            variant=variant,
            optimiser=optimiser,
            seeds=len(values),
            mean=fmean(values),
            deviation=stdev(values),
            lowest=min(values),
            highest=max(values),
        )
        for (model, variant, optimiser), values in scores.items()
        if len(values) > 1
    ]
