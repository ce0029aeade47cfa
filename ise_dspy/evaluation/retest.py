"""Run a compiled program on its test rows again, since its file holds their scores and not their text."""

from dataclasses import dataclass
from typing import Any

from ise_dspy.data.load import load_splits
from ise_dspy.evaluation.batch import BatchOptions
from ise_dspy.evaluation.evaluate import score_warnings
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.progress import Progress
from ise_dspy.programs.program import Source, file_of, models_of, open_program


@dataclass(frozen=True)
class Retest:
    data: str
    outcomes: list[Outcome]
    warnings: list[str]


def retest(source: Source, data: Any, options: BatchOptions, progress: Progress) -> Retest:
    """The rows are split and sampled as the compile's were, unless the options say otherwise."""
    program = open_program(source, options)
    file: Any = file_of(program)
    own = {"split_seed": file.seeds.get("split_seed", 0), "limit": file.results.get("limit")}
    options = options.model_copy(update={name: own[name] for name in own.keys() - options.model_fields_set})
    splits = load_splits(data, options, file.fitted_on)
    rows, facts = splits.test, splits.facts
    outcomes = run_rows(program.module, rows, models_of(program), progress=progress, traces=True)
    return Retest(facts.name, outcomes, list(score_warnings(file, rows, facts)))
