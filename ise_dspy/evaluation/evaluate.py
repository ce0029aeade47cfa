"""Score a program on labelled rows, alone or against another."""

import json
import os
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Unpack

from ise_dspy.data.facts import ONLY_ACTS, Facts
from ise_dspy.data.load import load_rows
from ise_dspy.data.rows import Row
from ise_dspy.data.sources import each_source
from ise_dspy.deliberators.deliberator import STALE
from ise_dspy.deliberators.records import fingerprint, is_bare
from ise_dspy.errors import InputError
from ise_dspy.evaluation.batch import BatchOptions, check_apart
from ise_dspy.evaluation.gates import Gates, without_recall
from ise_dspy.evaluation.metrics import gain, score
from ise_dspy.evaluation.outcomes import Outcome, run_rows, without_verdict
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.files import check_writable, write_whole
from ise_dspy.keywords import EvaluateKeywords
from ise_dspy.models.connect import DEFAULT_MODEL, TOO_SMALL
from ise_dspy.models.meter import Meter, Usage
from ise_dspy.models.model import Model
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.program import Program, ProgramOptions, Source, file_of, models_of, open_program, starting_point
from ise_dspy.stats.intervals import Gain
from ise_dspy.stats.score import Score


class EvaluateOptions(BatchOptions, Gates):
    """All that it takes to score a program and to pass or fail it."""


class Against(Gain):
    """The other program's score, and this one's gain over it."""

    score: Score


class Evaluation(Score):
    variant: str
    model: str
    data: str
    split: str | None = None
    calibrated: bool
    against: Against | None = None
    notices: list[str]
    warnings: list[str]
    failed_gates: list[str] = []
    usage: Usage


def evaluate(
    program: Source,
    data: Any = "pidb-synth",
    *,
    split: str | None = None,
    against: Source | None = None,
    predictions: str | os.PathLike[str] | None = None,
    **options: Unpack[EvaluateKeywords],
) -> Evaluation:
    """Score a program: on the test split of data that has splits, or else on every row.

    `against` adds the paired difference from another program. `predictions` is a JSONL file to write, a line a row.
    `failed_gates` says which of `min_f1`, `max_fpr`, `min_recall`, `min_precision` and `fail_if_worse` failed.
    """
    return run_evaluation(program, data, EvaluateOptions.of(options), split, against, predictions)


def run_evaluation(
    source: Source,
    data: Any,
    options: EvaluateOptions,
    split: str | None = None,
    against: Source | None = None,
    predictions: str | os.PathLike[str] | None = None,
    progress: Progress = QUIET,
) -> Evaluation:
    if options.fail_if_worse and against is None:
        raise InputError("--fail-if-worse needs a program to be worse than. Give it with --against.")
    program, meter = open_program(source, options), Meter(options)
    models = models_of(program, meter)
    rival = None if against is None else open_rival(against, options, models.roles.get("target"))
    rival_models = rival and models_of(rival, meter)
    files = [file_of(one) for one in (program, rival) if one]
    rows, facts = load_rows(data, options, split, [key for file in files for key in file.fitted_on])
    for state, row in product((file.deliberator for file in files if file.deliberator.records_only), rows):
        if is_bare(row.scenario, state.record_fields):
            problem = f"A program was compiled on records, and row {row.id} of {facts.name} is not one"
            raise InputError(f"{problem}. Give it the fields {', '.join(state.record_fields)}.")
    if predictions is not None:
        check_apart(Path(predictions), *each_source(data), source, against)
        check_writable(Path(predictions))

    outcomes = run_rows(program.module, rows, models, progress=progress, traces=predictions is not None)
    if predictions is not None:
        write_predictions(Path(predictions), outcomes)
    warnings, comparison = [*score_warnings(file_of(program), rows, facts), *without_verdict(outcomes)], None
    if models.name == DEFAULT_MODEL and not program.module.calibration:
        warnings.append(TOO_SMALL)
    if rival and rival_models:
        others = run_rows(rival.module, rows, rival_models, title="The other program", progress=progress)
        comparison = Against(**dict(gain(outcomes, others)), score=score(others))
        warnings += score_warnings(file_of(rival), rows, facts, "The other program")
    ours, only_acts = score(outcomes), facts.only_acts
    if only_acts:
        ours, warnings = without_recall(ours), [ONLY_ACTS, *warnings]
        comparison = comparison and comparison.model_copy(update={"score": without_recall(comparison.score)})
    return Evaluation(
        **dict(ours),
        variant=program.variant,
        model=models.name,
        data=facts.name,
        split=split,
        calibrated=program.module.calibration is not None,
        against=comparison,
        notices=[notice for notice in facts.notices if notice not in warnings],
        warnings=warnings,
        failed_gates=[*options.failed(ours, comparison, only_acts=only_acts)],
        usage=meter.usage,
    )


def open_rival(source: Source, options: BatchOptions, target: Model | None) -> Program:
    """A compiled rival runs on its own model, with the endpoint if it needs one. A variant runs on the same model."""
    file, _ = starting_point(source, ProgramOptions())
    record = file.models.get("target")
    shared = options.model_dump(include={"cache", "request_timeout", "seed"}, exclude_unset=True)
    if not isinstance(source, Program) and not file.compiled:
        shared |= {"model": target or options.model, "language": options.language}
    if not isinstance(source, Program) and (record.needs_endpoint if record else not target):
        place = target.options if target else options
        shared |= {"api_base": place.api_base, "api_key_env": place.api_key_env}
    if record and target and record.name == target.model:
        shared |= {"price": target.price}
    return open_program(source, ProgramOptions.of(shared))


def score_warnings(file: ProgramFile, rows: Sequence[Row], facts: Facts, who: str = "The program") -> Iterable[str]:
    """Reasons why a score on these rows would mislead."""
    if file.deliberator.stale:
        yield STALE
    fitted = set(file.fitted_on)
    if seen := sum(fingerprint(row.scenario) in fitted for row in rows) if fitted else 0:
        yield f"{who} was fitted on {seen:,} of these {len(rows):,} rows. That overlap makes its score too high."
    sample = file.sample
    if seen := sum(fingerprint(row.scenario) in sample for row in rows) if sample else 0:
        yield f"{who}'s threshold was set on {seen:,} of these rows, which flatters it. Trust its compile's figures."
    fields = file.deliberator.record_fields
    if file.compiled and [*map(str.lower, fields)] != [*map(str.lower, facts.record_fields)]:
        theirs, ours = (", ".join(names) or "plain text" for names in (fields, facts.record_fields))
        yield f"{who} was compiled on scenarios made of {theirs}, and these are made of {ours}."


def write_predictions(path: Path, outcomes: Sequence[Outcome]) -> None:
    write_whole(path, "".join(json.dumps(outcome.to_json(), ensure_ascii=False) + "\n" for outcome in outcomes))
