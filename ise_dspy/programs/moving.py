"""Move a program's operating point, from the scores in its file. It takes no data and no call."""

from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from ise_dspy.deliberators.stages.speech import Fraction
from ise_dspy.errors import InputError, first_problem
from ise_dspy.fitting.figures import figures_of
from ise_dspy.fitting.goal import CallBudget, Goal, GoalOptions
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.thresholds import point_at
from ise_dspy.programs.file import SCORES, ProgramFile

STEPS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class MoveOptions(GoalOptions):
    """A goal, or else a `threshold` to use as it is."""

    threshold: Fraction | None = None


class OperatingPoint(BaseModel):
    """A threshold's rates on the development rows, out of fold, and the calls that a decision takes."""

    threshold: float
    f1: float
    precision: float
    recall: float
    fpr: float
    calls: float
    current: bool


def scorebook_of(file: ProgramFile) -> Scorebook:
    again = "ise compile PROGRAM --optimiser none --data DATA --out NEW.json"
    if file.deliberator.calibration is None:
        raise InputError(f"This program is not compiled, so it has no threshold to move. Compile it first: {again}")
    if SCORES not in file.results:
        raise InputError(
            "This program holds no scores to move its threshold by. Add them with "
            f"the command below, which keeps its prompts and is free where its replies are still cached: {again}"
        )
    try:
        book = Scorebook.model_validate(file.results[SCORES])
        if book.method(book.development, "compiled").order[:-1] == [*file.deliberator.calibration.bands]:
            return book
        cause = "they are not those of its screen and gate"
    except (ValidationError, TypeError, OverflowError) as error:
        cause = first_problem(error)[:200] if isinstance(error, ValidationError) else "a column is not of numbers"
    raise InputError(f"This program's scores are damaged ({cause}). Make them again with: {again}")


def scorebook_or_none(file: ProgramFile) -> Scorebook | None:
    """For a compile, which mends scores that are missing or damaged, and so must be able to do without them."""
    try:
        return scorebook_of(file)
    except InputError:
        return None


def operating_points(file: ProgramFile) -> list[OperatingPoint]:
    """The program's own threshold among others, at its present bands, on the rows that no search saw."""
    book, cascade = scorebook_of(file), file.deliberator.calibration
    assert cascade is not None
    own, bands = cascade.threshold, cascade.bands
    labels, method = book.calibration()
    labels = method.usable(labels, unseen=True)
    return [
        OperatingPoint(
            threshold=point.threshold,
            **{name: point.rate(name) for name in ("f1", "precision", "recall", "fpr")},
            calls=point.calls,
            current=point.threshold == own,
        )
        for point in (point_at(labels, method, bands, value, Goal()) for value in np.union1d(STEPS, own).tolist())
    ]


def moved(file: ProgramFile, options: MoveOptions) -> ProgramFile:
    """The same prompts and readouts at a new point, with that point's figures."""
    book, cascade, given = scorebook_of(file), file.deliberator.calibration, options.model_fields_set
    assert cascade is not None
    if options.threshold is not None and len(given) > 1:
        raise InputError("Give either --threshold or a goal, such as --max-fpr: a goal chooses the threshold.")
    if given & CallBudget.model_fields.keys():
        book = book.but(budget=options.budget_after(book.budget))
        book.budget.check(file.deliberator.variant, screen=bool(cascade.screen), gate="gate" in cascade.readouts)
        if not (cascade.readouts or book.budget.forbids_calls):
            raise InputError("This program has no model to call. Compile it again with --model and --max-mean-calls.")

    goal = options.goal_after(file.goal) if given - {"threshold"} else Goal()
    return placed_anew(file, book, goal, options.threshold)


def placed_anew(
    file: ProgramFile, book: Scorebook, goal: Goal, threshold: float | None, *, keep_bands: bool = True
) -> ProgramFile:
    """The file at the goal's operating point in `book`, or else at the given `threshold`."""
    points, cascade = book.checked_points(goal), file.deliberator.calibration
    assert cascade is not None
    if threshold is not None:
        bands = cascade.bands if keep_bands else points["compiled"].bands
        labels, method = book.calibration()
        labels = method.usable(labels, unseen=False)
        points["compiled"] = point_at(labels, method, bands, threshold, goal)
    figures, cascade = figures_of(book, goal, points), book.cascade_at(points["compiled"], cascade, goal)
    earlier: Any = file.results
    warnings = [warning for warning in earlier.get("warnings", ()) if warning not in earlier.get("cautions", ())]
    results = earlier | figures.stored() | {"warnings": warnings + figures.cautions, "advice": [], "recompile": None}
    results["reads_hidden_state"] = cascade.reads_hidden_state
    results[SCORES] = earlier[SCORES] | {"budget": book.budget.model_dump()}
    state = file.deliberator.but(calibration=cascade)
    return ProgramFile(**dict(file) | {"goal": goal, "deliberator": state, "results": results})
