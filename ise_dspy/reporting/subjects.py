"""What a report is about. A sweep and a single program come down to the same parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from ise_dspy.errors import InputError
from ise_dspy.evaluation.retest import Retest
from ise_dspy.fitting.figures import Histogram
from ise_dspy.fitting.goal import Goal
from ise_dspy.fitting.table import Labels
from ise_dspy.optimise.result import Result
from ise_dspy.optimise.stored import Stored
from ise_dspy.programs.file import SCORES, ProgramFile
from ise_dspy.programs.moving import scorebook_of
from ise_dspy.reporting.details import MOST_DETAILS, Detail, Errors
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
RANKED_APART = "These cells hold no scores, so each is ranked on its own development rows: {}."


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
        """On the test rows, by more than chance."""
        return bool(self.rival and (versus := self.rival.versus) and versus.significant and versus.delta_f1 > 0)

    def remarks(self, standing: Standing) -> list[str]:
        """Nothing is recommended, or offered as cheaper, unless it beats the baselines and keeps the goal."""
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
    shown = [cell for place, cell in enumerate(ranked) if place < MOST_DETAILS or cell.name == result.cheapest_tied]

    def detail(cell: CellStanding) -> Detail:
        assert cell.test is not None
        outcomes, summary, stored = folder.outcomes(cell), summaries[cell.name], folder.results(cell)[0]
        probability = np.array([outcome.probability for outcome in outcomes], float)
        histogram = Histogram.of(Labels.of([outcome.row for outcome in outcomes]), probability)
        path, errors = None if manifest.folds else folder.program(cell), Errors.among(outcomes, len(shown))
        return Detail(cell.name, cell.test, histogram, summary.thresholds, summary.changes, stored, path, errors)

    details, models = [*map(detail, shown)], list(dict.fromkeys(cell.model for cell in manifest.cells))
    warned: dict[str, list[str]] = {}
    for name, summary in summaries.items():
        for warning in summary.warnings:
            warned.setdefault(warning, []).append(name)
    rows = f"rows in {manifest.folds} folds" if manifest.folds else "test rows"
    hidden = any(summary.reads_hidden_state for summary in summaries.values())
    apart = [RANKED_APART.format(_some(result.ranked_apart))] if result.ranked_apart else []
    return Subject(
        title=manifest.name,
        facts=[*models, manifest.data, *(f"{one.score.rows:,} {rows}" for one in details[:1])],
        goal=summaries[ranked[0].name].goal if ranked else Goal(),
        ranked=ranked,
        baselines=result.baselines,
        rival=next((one for one in result.baselines if one.name == result.strongest_baseline), None),
        details=details,
        warnings=[f"{_some(names)}: {warning}" for warning, names in warned.items()],
        notices=[HIDDEN_STATE] * hidden + manifest.notices + apart,
        sweep=result,
    )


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

    warnings, notices = list(stored.warnings), [HIDDEN_STATE] * stored.reads_hidden_state + stored.notices
    if again:
        warnings += again.warnings
        acts = sum(outcome.row.act for outcome in again.outcomes)
        if (len(again.outcomes), acts) != (compiled.rows, compiled.tp + compiled.fn):
            warnings.append(
                f"The errors are from {len(again.outcomes):,} test rows of {again.data}, which are not the rows behind "
                "the tables. Give the data, and the options for reading it, that the compile had."
            )
    baselines, errors = [*map(standing, BASELINES)], Errors.among(again.outcomes) if again else None
    return Subject(
        title=f"{stored.variant} + {stored.optimiser}{' + screen' * stored.screen}",
        facts=[stored.model, stored.data, f"{compiled.rows:,} test rows"],
        goal=goal,
        ranked=[*map(standing, stored.programs)],
        baselines=baselines,
        rival=strongest(baselines, calls_model=stored.calls_model),
        details=[
            Detail("compiled", compiled, stored.histogram, [stored.threshold], stored.changes, stored, path, errors)
        ],
        warnings=warnings,
        notices=notices,
    )


def _some(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more"
