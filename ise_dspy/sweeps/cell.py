"""Run one cell, wherever this process is. It writes nothing: what it found goes back to whoever holds the folder."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from pydantic import BaseModel

from ise_dspy.data.load import Splits
from ise_dspy.deliberators.variants import VARIANTS
from ise_dspy.errors import InputError, IseError
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.fitting.goal import Goal
from ise_dspy.models.endpoint import one_line
from ise_dspy.models.meter import Meter, Usage
from ise_dspy.models.options import LimitOptions
from ise_dspy.optimise.compile import Compilation, run_compile
from ise_dspy.optimise.result import Result, StageChange
from ise_dspy.programs.file import ProgramFile
from ise_dspy.programs.program import file_of
from ise_dspy.sweeps.keys import backends_hash
from ise_dspy.sweeps.plan import Cell

KEPT = ("compiled", "untuned", "tfidf")


class Summary(BaseModel, extra="allow"):
    """What a cell's predictions do not say. Under folds there is a threshold a fold, and `changes` is the first's.

    Other keys are kept for `upgrade.sweep`.
    """

    thresholds: list[float]
    goal: Goal
    reads_hidden_state: bool
    changes: list[StageChange]
    warnings: list[str]


@dataclass(frozen=True)
class Attempt:
    """A cell's `summary`, programs and test outcomes, or else an `error`. `charged` is what counts against a cap."""

    usage: Usage = field(default_factory=Usage)
    charged: float = 0.0
    summary: Summary | None = None
    programs: Sequence[ProgramFile] = ()
    test: dict[str, list[Outcome]] = field(default_factory=dict)
    error: IseError | None = None


def run_cell(cell: Cell, divisions: Sequence[Splits], allowance: LimitOptions, progress: Progress = QUIET) -> Attempt:
    meter = Meter(allowance)  # Its own, since a meter that has met an outage fails every later call.
    done: list[Compilation] = []
    try:
        for fold, splits in enumerate(divisions, start=1):
            job = cell.job(splits)
            if backends_hash(job.roles) != cell.backends:
                raise InputError(
                    f"Here {cell.model} is another server or revision than where the sweep began. "
                    "Give its api_base in the recipe, and install the same versions on every machine."
                )
            replayed = fold > 1 and cell.options.optimiser == "none" and shares_replies(cell)
            title = f"{cell.name}, fold {fold}" if len(divisions) > 1 else cell.name
            done.append(run_compile(job, QUIET if replayed else _Titled(title, progress), meter))
    except Exception as error:
        ours = error if isinstance(error, IseError) else IseError(f"Unexpected {one_line(repr(error))}.")
        return Attempt(meter.usage, meter.charged, error=ours.with_traceback(None))
    test = {name: [outcome for one in done for outcome in one.test[name]] for name in KEPT if name in done[0].test}
    summary, programs = _summary([one.result for one in done]), [file_of(one.program) for one in done]
    return Attempt(meter.usage, meter.charged, summary, programs, test)


def shares_replies(cell: Cell) -> bool:
    """Whether the untuned prompt's replies serve every fold. A variant that recalls training rows asks anew in each."""
    return cell.options.cache and not VARIANTS[cell.state.variant].recalls


def _summary(results: Sequence[Result]) -> Summary:
    return Summary(
        thresholds=[result.threshold for result in results],
        goal=results[0].goal,
        reads_hidden_state=any(result.reads_hidden_state for result in results),
        changes=results[0].changes,
        warnings=list(dict.fromkeys(warning for result in results for warning in result.warnings)),
    )


@dataclass
class _Titled(Progress):
    title: str
    progress: Progress

    def task(self, title: str, total: int | None) -> AbstractContextManager[Callable[[], object]]:  # type: ignore[override]
        return self.progress.task(f"{self.title}: {title[:1].lower()}{title[1:]}", total)

    def note(self, text: str) -> None:
        self.progress.note(f"{self.title}: {text}")
