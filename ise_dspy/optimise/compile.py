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
from ise_dspy.models.model import Model
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.record import Warnings, file_of_compile, result_of
from ise_dspy.optimise.result import Result
from ise_dspy.optimise.steps.choose import choose
from ise_dspy.optimise.steps.score import score
from ise_dspy.optimise.steps.search import search
from ise_dspy.optimise.steps.split import split
from ise_dspy.optimise.steps.test import test
from ise_dspy.programs.file import Role
from ise_dspy.programs.program import Program, Source
from ise_dspy.programs.roles import bind


@dataclass(frozen=True)
class Compilation:
    """The outcomes on the test rows, by method, and the winner's on the development rows that no search saw."""

    program: Program
    result: Result
    test: dict[str, list[Outcome]]
    development: list[Outcome]


def compile(program: Source = DEFAULT_VARIANT, data: Any = "pidb-synth", **options: Unpack[CompileKeywords]) -> Program:
    """Tune and calibrate a variant, or a program from where it left off, for one model on labelled scenarios.

    The options are those of `ise compile`, such as `model`, `screen` and `max_fpr`. The evidence is in `.results`.
    """
    return run_compile(split(program, data, Options.of(options))).program


def run_compile(job: Job, progress: Progress = QUIET, meter: Meter | None = None) -> Compilation:
    """The steps after `split`, which is apart because it costs nothing: a dry run needs no other."""
    models, warnings = bind(job.roles, job.options, meter), Warnings.about(job, progress)
    spent = dict.fromkeys(("calibrate", "search", "test"), Usage())

    @contextmanager
    def paid_as(purpose: str) -> Iterator[None]:
        before = models.meter.usage
        yield
        spent[purpose] += models.meter.usage - before

    with paid_as("calibrate"):
        development, start = score(job, models, progress, warnings.add)
    with paid_as("search"):
        proposal = search(job, development, start, warnings.add)
    with paid_as("calibrate"):
        choice = choose(job, development, start, proposal, warnings.add)
    with paid_as("test"):
        tested = test(job, development, choice)

    result = result_of(job, development, proposal, choice, tested, warnings.texts, spent)
    roles: dict[Role, Model] = {role: model for role, model in job.roles.items() if role != "teacher"}
    program = Program(file_of_compile(job, tested, result), job.options, roles)
    return Compilation(program, result, tested.outcomes, choice.unseen_outcomes(development.rows))
