"""What a report is about. A sweep and a single program come down to the same parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ise_dspy.data.load import load
from ise_dspy.data.rows import about, rows_of
from ise_dspy.errors import InputError
from ise_dspy.evaluation.batch import BatchOptions
from ise_dspy.evaluation.evaluate import misfits
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.progress import Progress
from ise_dspy.fitting.figures import Histogram
from ise_dspy.fitting.table import Labels
from ise_dspy.optimise.result import Result, StageChange
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.program import Program, Source, file_of, models_of, open_program
from ise_dspy.reporting.advice import program_advice, sweep_advice
from ise_dspy.reporting.compiles import HIDDEN_STATE
from ise_dspy.stats.score import Score
from ise_dspy.stats.significance import reversed_gain
from ise_dspy.sweeps.findings import Findings
from ise_dspy.sweeps.folder import Entry, Folder
from ise_dspy.sweeps.standings import CellStanding, Spread, Standing
from ise_dspy.sweeps.sweep import SweepResult

# These bound a page's size, and the page says when they have left something out.
MOST_DETAILS = 16
MOST_ERRORS = 200
ERROR_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Detail:
    """A closer look at one program. `errors` are the surest of its `wrong` rows, which is `None` if none were run."""

    name: str
    score: Score
    histogram: Histogram
    thresholds: Sequence[float]
    changes: Sequence[StageChange]
    errors: Sequence[Outcome] = ()
    wrong: int | None = None


@dataclass(frozen=True)
class Subject:
    """`ranked` begins with the one to ship. `advice` begins with the sentence that says so."""

    title: str
    facts: list[str]
    advice: list[str]
    ranked: Sequence[Standing]
    baselines: Sequence[Standing]
    details: list[Detail]
    warnings: list[str]
    notices: list[str]
    cheapest_tied: str | None = None
    unfinished: Sequence[Entry] = ()
    spread: Sequence[Spread] = ()
    findings: list[Findings] = field(default_factory=list)

    def remark(self, standing: Standing) -> str:
        if standing is self.ranked[0]:
            return "recommended"
        if standing.name == self.cheapest_tied:
            return "cheapest tied"
        return "tied" if standing.tied else ""


def sweep_subject(folder: Folder, standings: SweepResult) -> Subject:
    manifest, ranked = folder.manifest(), standings.ranked
    summaries = {cell.name: folder.summary(cell) for cell in ranked}
    shown = [cell for place, cell in enumerate(ranked) if place < MOST_DETAILS or cell.name == standings.cheapest_tied]

    def detail(cell: CellStanding) -> Detail:
        assert cell.test is not None
        outcomes, summary = folder.outcomes(cell), summaries[cell.name]
        errors = _errors(outcomes, ERROR_CHARACTERS // len(shown))
        probability = np.array([outcome.probability for outcome in outcomes], float)
        histogram = Histogram.of(Labels.of([outcome.row for outcome in outcomes]), probability)
        return Detail(cell.name, cell.test, histogram, summary.thresholds, summary.changes, *errors)

    details, models = [*map(detail, shown)], list(dict.fromkeys(cell.model for cell in manifest.cells))
    warned: dict[str, list[str]] = {}
    for name, summary in summaries.items():
        for warning in summary.warnings:
            warned.setdefault(warning, []).append(name)
    rows = f"rows in {manifest.folds} folds" if manifest.folds else "test rows"
    hidden = any(summary.reads_hidden_state for summary in summaries.values())
    return Subject(
        title=manifest.name,
        facts=[*models, manifest.data, *(f"{one.score.rows:,} {rows}" for one in details[:1])],
        advice=sweep_advice(standings, manifest.folds, summaries[ranked[0].name].goal if ranked else None),
        ranked=ranked,
        baselines=standings.baselines,
        details=details,
        warnings=[f"{_some(names)}: {warning}" for warning, names in warned.items()],
        notices=[HIDDEN_STATE] * hidden + manifest.notices,
        cheapest_tied=standings.cheapest_tied,
        unfinished=[cell for cell in manifest.cells if cell.status != "done"],
        spread=standings.spread,
        findings=standings.findings,
    )


def program_subject(source: Source, data: Any, options: BatchOptions, progress: Progress) -> Subject:
    file = file_of(source) if isinstance(source, Program) else ProgramFile.read(Path(source))
    try:
        result = Result.model_validate(file.results)
    except ValidationError:
        raise InputError("This program holds no results to report. Make one that does with `ise compile`.") from None
    errors: tuple[Sequence[Outcome], int | None] = (), None
    warnings, notices = list(result.warnings), [HIDDEN_STATE] * result.reads_hidden_state + result.notices
    if data is not None:
        program = open_program(source if isinstance(source, Program) else Path(source), options)
        seed = options.split_seed if "split_seed" in options.model_fields_set else file.seeds.get("split_seed", 0)
        splits = load(data, options.model_copy(update={"split_seed": seed}))
        rows = rows_of(splits["test"])
        outcomes = run_rows(program.module, rows, models_of(program), progress=progress, traces=True)
        errors = _errors(outcomes, ERROR_CHARACTERS)
        warnings += misfits(file, rows, about(splits))
        notices.append(f"The errors are from a new run on the {len(rows):,} test rows of {about(splits).name}.")

    def standing(name: str) -> Standing:
        over = result.gains.get(name)
        return Standing(
            name=name,
            development_f1=result.development_f1[name],
            test=result.test[name],
            versus=over and reversed_gain(over),
            tied=bool(over and not over.significant),
        )

    compiled = result.test["compiled"]
    return Subject(
        title=f"{result.variant} + {result.optimiser}",
        facts=[result.model, result.data, f"{compiled.rows:,} test rows"],
        advice=program_advice(result),
        ranked=[*map(standing, (name for name in ("compiled", "calibrated", "untuned") if name in result.test))],
        baselines=[*map(standing, ("always-act", "tfidf"))],
        details=[Detail("compiled", compiled, result.histogram, [result.threshold], result.changes, *errors)],
        warnings=warnings,
        notices=notices,
    )


def _errors(outcomes: Sequence[Outcome], characters: int) -> tuple[Sequence[Outcome], int | None]:
    wrong = [outcome for outcome in outcomes if outcome.acts != outcome.row.act]
    wrong.sort(key=lambda one: -1 if one.probability is None else -abs(one.probability - one.row.act))
    return list(_fitting(wrong[:MOST_ERRORS], characters)), len(wrong)


def _fitting(outcomes: Sequence[Outcome], characters: int) -> Iterator[Outcome]:
    """Whole rows or none, so that no inner speech is ever cut short."""
    for outcome in outcomes:
        if (size := len(outcome.row.scenario) + len(str(outcome.trace))) <= characters:
            characters -= size
            yield outcome


def _some(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more"
