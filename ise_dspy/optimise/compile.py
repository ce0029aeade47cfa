"""Compile a program, in five steps: split, score, search, choose and test."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Unpack

from ise_dspy.deliberators.variants import DEFAULT_VARIANT
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.keywords import CompileKeywords
from ise_dspy.models.meter import Meter, Usage
from ise_dspy.optimise.estimate import over_cap
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.notes import opening_warnings
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.record import program_of, result_of
from ise_dspy.optimise.result import Result
from ise_dspy.optimise.steps.choose import choose
from ise_dspy.optimise.steps.score import score
from ise_dspy.optimise.steps.search import search
from ise_dspy.optimise.steps.split import split
from ise_dspy.optimise.steps.test import test
from ise_dspy.programs.program import Program, Source
from ise_dspy.programs.roles import bind


@dataclass(frozen=True)
class Compilation:
    program: Program
    result: Result
    test: dict[str, list[Outcome]]  # By method.


def compile(program: Source = DEFAULT_VARIANT, data: Any = "pidb-synth", **options: Unpack[CompileKeywords]) -> Program:
    """Tune and calibrate a variant, or a program from where it left off, for one model on labelled scenarios.

    The options are those of `ise compile`, such as `model`, `screen` and `max_fpr`. The evidence is in `.results`.
    """
    return run_compile(split(program, data, Options.of(options))).program


def run_compile(job: Job, progress: Progress = QUIET, meter: Meter | None = None) -> Compilation:
    """The steps that follow `split`. That one is separate because it makes no call, and is all that a dry run needs."""
    models, warnings = bind(job.roles, job.options, meter), list[str]()
    usage = dict.fromkeys(("calibrate", "search", "test"), Usage())

    def warn(text: str) -> None:
        warnings.append(text)
        progress.note(text)  # At once, while the user can still stop the run.

    @contextmanager
    def billed_to(step: str) -> Iterator[None]:
        before = models.meter.usage
        yield
        usage[step] += models.meter.usage - before

    if advice := over_cap(job):
        progress.note(advice)
    for warning in opening_warnings(job):
        warn(warning)

    with billed_to("calibrate"):
        development, start = score(job, models, progress, warn)
    with billed_to("search"):
        proposal = search(job, development, start)
    with billed_to("calibrate"):
        choice = choose(job, development, start, proposal)
    with billed_to("test"):
        tested = test(job, development, choice)

    result = result_of(job, development, proposal, choice, tested, warnings, usage)
    return Compilation(program_of(job, tested, result), result, tested.verdicts())
