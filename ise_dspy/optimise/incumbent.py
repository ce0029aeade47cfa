"""When a program is compiled again, it stays as it is unless the new one beats it on rows that neither has seen."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.deliberators.state import State
from ise_dspy.errors import IseError
from ise_dspy.fitting.encoding import NO_ENCODER
from ise_dspy.fitting.goal import EPSILON, Goal
from ise_dspy.fitting.scorebook import Scorebook
from ise_dspy.fitting.table import Labels, Method
from ise_dspy.optimise.demos import has_demos
from ise_dspy.optimise.options import Options
from ise_dspy.optimise.result import Recompile
from ise_dspy.programs.file import ModelRecord, ProgramFile, Role
from ise_dspy.programs.moving import placed_anew
from ise_dspy.stats.intervals import paired_error, paired_gain
from ise_dspy.stats.rates import Floats, rate
from ise_dspy.stats.score import Tally

ENOUGH_TO_REPLACE = 1.645  # Standard errors: a one-sided test at the 5% level.
ONLY_ACTS = (
    "feedback on ACTs alone holds no miss, so it cannot show that another program is better. Add your labels with a "
    "second --data"
)


@dataclass(frozen=True)
class Incumbent:
    """The starting program and its scores, at the goal that was asked for. If it cannot compete, `unfit` says why."""

    file: ProgramFile
    book: Scorebook | None = None
    unfit: str | None = None

    def on_test(self, rows: Sequence[Row], method: Method) -> tuple[Any, Floats]:
        """Each row's tier and threshold. An answer that helped to set its threshold keeps its cross-fitted ones."""
        cascade, book = self.file.deliberator.calibration, self.book
        assert cascade is not None
        exits, thresholds = method.exits(cascade.bands), np.full(len(rows), cascade.threshold)
        point = book.point("compiled", self.file.goal) if book and book.by_sample else None
        if book and point and point.cross_fitted and point.threshold == cascade.threshold:
            known = dict(zip(book.sample, zip(*point.cross_fitted, strict=True), strict=True))
            for place, row in enumerate(rows):
                if found := known.get(fingerprint(row.scenario)):
                    exits[place], thresholds[place] = found
        return exits, thresholds


def incumbent_of(
    file: ProgramFile,
    book: Scorebook | None,
    state: State,
    models: Mapping[Role, ModelRecord],
    options: Options,
    given: Options,
) -> Incumbent | None:
    """`state` is what the compile starts from. `given` are the user's options, without the program's own."""
    old, cascade = file.deliberator, file.deliberator.calibration
    if cascade is None:
        return None
    encoder = cascade.danger.encoder
    no_model = options.budget.forbids_calls
    same_models = no_model or _identities(file.models if file.needs_model else {}) == _identities(models)
    reasons = {
        "its readout belongs to another model, or to other settings": not same_models,
        "its readout belongs to other wording": old.stale or _wording(old) != _wording(state),
        "a screen was added or taken away": bool(cascade.screen) != bool(options.screen),
        "another encoder was asked for": given.encoder not in (None, encoder.name if encoder else NO_ENCODER),
        "it reads a hidden state": cascade.reads_hidden_state and not (options.hidden_states or no_model),
        "it has no demos": options.require_demos and not has_demos(old),
    }
    if unfit := next((reason for reason, applies in reasons.items() if applies), None):
        return Incumbent(file, unfit=unfit)
    same_goal = options.goal == file.goal or not given.model_fields_set & Goal.model_fields.keys()
    if same_goal and (book is None or options.budget == book.budget):
        return Incumbent(file, book)
    with suppress(IseError):
        if book := book and book.but(budget=options.budget):
            return Incumbent(placed_anew(file, book, options.goal, None), book)
    return Incumbent(file, unfit="its own scores cannot take it to the new goal")


def compare(old: Tally, new: Tally, labels: Labels, goal: Goal, *, only_acts: bool) -> Recompile:
    """Keeping the caps comes first. A tie goes to the program that is already in use."""
    before, after = old.by_group, new.by_group
    totals = before.sum(axis=0), after.sum(axis=0)
    lead = (goal.merit(totals[1]) - goal.merit(totals[0])) / max(paired_error(goal.merit, after, before), EPSILON)
    if only_acts:
        kept, reason = True, ONLY_ACTS
    elif goal.shown_broken(totals[0], labels.groups) and goal.shortfall(totals[1]) < goal.shortfall(totals[0]):
        kept, reason = False, "it breaks the goal on rows that it has not seen"
    elif goal.shortfall(totals[1]) > goal.shortfall(totals[0]):
        kept, reason = True, "the new one is further from the goal on rows that neither has seen"
    elif lead < ENOUGH_TO_REPLACE:
        kept, reason = True, "the new one is not shown to be better on rows that neither has seen"
    else:
        kept, reason = False, "the new one is better on rows that neither has seen"
    starting_f1, new_f1 = (float(rate("f1", counts)) for counts in totals)
    return Recompile(kept=kept, reason=reason, starting_f1=starting_f1, new_f1=new_f1, gain=paired_gain(after, before))


def _identities(models: Mapping[Role, ModelRecord]) -> dict[Role, object]:
    return {role: one.model_dump(exclude={"needs_endpoint"}) for role, one in models.items() if role != "teacher"}


def _wording(state: State) -> object:
    return state.model_dump(include={"policy", "record_fields", "max_steps", "stages"})
