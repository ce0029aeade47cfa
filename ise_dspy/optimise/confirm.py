"""Step 4 of a compile: one look at the test rows, for the winner and for everything that it must beat."""

from dataclasses import dataclass

from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.evaluation.outcomes import Outcome, run_rows
from ise_dspy.evaluation.replies import replies_of, through_every_exit
from ise_dspy.fitting.cascade import applied
from ise_dspy.fitting.screen import Screening
from ise_dspy.fitting.table import Labels, Table
from ise_dspy.optimise.bench import Bench
from ise_dspy.optimise.job import Job


@dataclass(frozen=True)
class Confirmation:
    """Each method's scores on the test rows, and the outcomes that they were read from."""

    table: Table
    outcomes: dict[str, list[Outcome]]


def confirm(job: Job, bench: Bench, programs: dict[str, tuple[State, Cascade]]) -> Confirmation:
    """Every row goes through every tier, so that any later operating point can be reported with no call."""
    rows, text = job.test, Screening.of(bench.text.screen, job.test)
    methods, outcomes = {"tfidf": text.alone}, {"tfidf": [Outcome(row, None) for row in rows]}
    for name, (state, cascade) in programs.items():
        if name == "compiled" and state == job.state:
            outcomes[name] = outcomes["calibrated"]
        else:
            module = through_every_exit(state.but(calibration=cascade.model_copy(update={"screen": None})).build())
            title = "Testing the compiled program" if name == "compiled" else "Testing the starting prompt"
            outcomes[name] = run_rows(
                module, rows, bench.models, title=title, progress=bench.progress, traces=True, evidence=True
            )
        replies = replies_of(state, outcomes[name])
        methods[name] = applied(cascade, replies, [row.scenario for row in rows], text)
        if name == "calibrated":
            methods["untuned"], outcomes["untuned"] = replies.at_their_word(), outcomes[name]
    return Confirmation(Table(labels=Labels.of(rows), methods=methods), outcomes)
