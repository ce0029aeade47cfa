"""Gather what a report shows. A sweep and a single program give the same parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from ise_dspy.errors import InputError
from ise_dspy.evaluation.outcomes import without_verdict
from ise_dspy.evaluation.retest import Retest
from ise_dspy.fitting.figures import Histogram
from ise_dspy.fitting.goal import Goal
from ise_dspy.fitting.table import Labels
from ise_dspy.optimise.result import Result, Stored
from ise_dspy.programs.file import SCORES, ProgramFile
from ise_dspy.programs.moving import scorebook_of
from ise_dspy.reporting import cautions
from ise_dspy.reporting.details import MAX_DETAILS, Detail, Errors
from ise_dspy.stats.significance import reversed_gain
from ise_dspy.sweeps.findings import Findings
from ise_dspy.sweeps.folder import Folder
from ise_dspy.sweeps.ranking import BASELINES
from ise_dspy.sweeps.result import SweepResult
from ise_dspy.sweeps.standings import CellStanding, Standing, beats, broken_caps, strongest

HIDDEN_STATE = (
    "The verdict is read from the model's hidden state over its input, so the generated words barely affect it. "
    "This says nothing about which variant deliberates best."
)
RANKED_APART = "These cells hold no scores, so each is ranked on its own development rows."


@dataclass(frozen=True)
class Subject:
    """`ranked` and `details` begin with the best. `rival` is the baseline that it has to beat."""

    title: str
    facts: list[str]
    goal: Goal
    ranked: Sequence[Standing]
    baselines: Sequence[Standing]
    rival: Standing | None
    details: list[Detail]
    warnings: list[str]
    notices: list[str]
    sweep: SweepResult | None = None

    @property
    def findings(self) -> list[Findings]:
        return self.sweep.findings if self.sweep else []

    @property
    def beats_rival(self) -> bool:
        return bool(self.rival and beats(self.ranked[0], self.rival))

    @property
    def behind_rival(self) -> bool:
        """Whether it is significantly worse on the test rows. `beats_rival` is judged on the development rows."""
        return bool(self.rival and (versus := self.rival.versus) and versus.significant and versus.delta_f1 > 0)

    def remarks(self, standing: Standing) -> list[str]:
        """A line's tags. To be recommended, or offered as cheaper, it must beat the baseline and keep the goal."""
        if standing.breaks:
            return ["breaks the goal"]
        if not (self.rival and beats(standing, self.rival)):
            return ["no better than a baseline"] if standing is self.ranked[0] else []
        if standing is self.ranked[0]:
            return ["behind a baseline" if self.behind_rival else "recommended"]
        return ["cheapest"] if self.sweep and standing.name == self.sweep.cheapest_tied else []


def sweep_subject(folder: Folder, result: SweepResult) -> Subject:
    manifest, ranked = folder.manifest(), result.ranked
    summaries = {cell.name: folder.summary(cell) for cell in ranked}
    shown = [cell for place, cell in enumerate(ranked) if place < MAX_DETAILS or cell.name == result.cheapest_tied]

    def detail(cell: CellStanding) -> Detail:
        assert cell.test is not None
        outcomes, summary, stored = folder.outcomes(cell), summaries[cell.name], folder.results(cell)[0]
        probability = np.array([outcome.probability for outcome in outcomes], float)
        histogram = Histogram.of(Labels.of([outcome.row for outcome in outcomes]), probability)
        path, errors = None if manifest.folds else folder.program(cell), Errors.among(outcomes, len(shown))
        return Detail(cell.name, cell.test, histogram, summary.thresholds, summary.changes, stored, path, errors)

    details, models = [*map(detail, shown)], list(dict.fromkeys(cell.model for cell in manifest.cells))
    rows = f"rows in {manifest.folds} folds" if manifest.folds else "test rows"
    hidden = any(summary.reads_hidden_state for summary in summaries.values())
    apart = [RANKED_APART] if len(ranked) > 1 and not all(one.stored.scores for one in details) else []
    return Subject(
        title=manifest.name,
        facts=[*models, manifest.data, *(f"{one.score.rows:,} {rows}" for one in details[:1])],
        goal=summaries[ranked[0].name].goal if ranked else Goal(),
        ranked=ranked,
        baselines=result.baselines,
        rival=next((one for one in result.baselines if one.name == result.strongest_baseline), None),
        details=details,
        warnings=cautions.one_for_each_cause(_sweep_warnings(folder, result)),
        notices=([HIDDEN_STATE] if hidden else []) + manifest.notices + apart,
        sweep=result,
    )


def _sweep_warnings(folder: Folder, result: SweepResult) -> Iterator[tuple[str, str]]:
    for cell in result.ranked:
        # The headline already says how the best cell stands against its rival.
        told = cell.name == result.recommended and result.strongest_baseline == "tfidf"
        pooled = [*cautions.about_rates(cell, result.baselines[1] if cell.calls_model and not told else None)]
        if cell.test and cell.test.bad_replies:
            pooled += without_verdict(folder.outcomes(cell, traces=False))
        yield from ((cell.name, warning) for warning in pooled)
        summary = folder.summary(cell)
        where = " (This is from one fold.)" if len(summary.thresholds) > 1 else ""
        for warning in cautions.not_about_rates(summary.warnings):
            yield cell.name, f"{warning}{where}" if any(map(str.isdigit, warning)) else warning


def results_of(file: ProgramFile) -> Stored:
    try:
        result = Result.model_validate(file.results)
    except ValidationError:
        raise InputError("This program holds no results to report. Make one that does with `ise compile`.") from None
    return Stored(**dict(result), scores=scorebook_of(file) if SCORES in file.results else None)


def program_subject(stored: Stored, path: Path, again: Retest | None = None) -> Subject:
    goal, compiled, merits = stored.goal, stored.test["compiled"], stored.development_f1
    if stored.scores and goal.false_alarm_cost:
        merits = {name: point.merit for name, point in stored.scores.points(goal).items()}

    def standing(name: str) -> Standing:
        over = stored.gains.get(name)
        return Standing(
            name=name,
            development_f1=stored.development_f1[name],
            development_merit=merits[name],
            test=stored.test[name],
            breaks=broken_caps(goal, stored.test[name]),
            versus=over and reversed_gain(over),
            tied=bool(over and not over.significant),
        )

    ranked, baselines = [*map(standing, stored.programs)], [*map(standing, BASELINES)]
    rival = strongest(baselines, calls_model=stored.calls_model)
    unmentioned = baselines[1] if stored.calls_model and rival.name != "tfidf" else None
    warnings = [*cautions.about_rates(ranked[0], unmentioned), *cautions.not_about_rates(stored.warnings)]
    if again:
        warnings += again.warnings
        acts = sum(outcome.row.act for outcome in again.outcomes)
        if (len(again.outcomes), acts) != (compiled.rows, compiled.tp + compiled.fn):
            warnings.append(
                f"The errors are from {len(again.outcomes):,} test rows of {again.data}, which are not the rows behind "
                "the tables. Give the data, and the options for reading it, that the compile had."
            )
    errors, screen = Errors.among(again.outcomes) if again else None, " + screen" if stored.screen else ""
    return Subject(
        title=stored.variant + (f"{screen}, unchanged" if stored.kept else f" + {stored.optimiser}{screen}"),
        facts=[stored.model, stored.data, f"{compiled.rows:,} test rows"],
        goal=goal,
        ranked=ranked,
        baselines=baselines,
        rival=rival,
        details=[
            Detail("compiled", compiled, stored.histogram, [stored.threshold], stored.changes, stored, path, errors)
        ],
        warnings=warnings,
        notices=([HIDDEN_STATE] if stored.reads_hidden_state else []) + stored.notices,
    )
