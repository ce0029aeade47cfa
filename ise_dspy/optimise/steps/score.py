"""Step 2: fit the screen, and score the starting prompt on the development rows."""

from collections.abc import Callable

from ise_dspy.data.sample import rejoined
from ise_dspy.errors import BadReplyError
from ise_dspy.evaluation.outcomes import without_verdict
from ise_dspy.evaluation.progress import Progress
from ise_dspy.fitting.cascade import fit_screen
from ise_dspy.optimise.development import Candidate, Development
from ise_dspy.optimise.job import Job
from ise_dspy.programs.roles import Models


def score(job: Job, models: Models, progress: Progress, warn: Callable[[str], None]) -> tuple[Development, Candidate]:
    """A screen is free, so it also learns from the rows that `--limit` keeps from the model."""
    rows = job.data.development
    screen = fit_screen(rejoined(rows, job.data.spare), job.options.seed, len(rows))
    development = Development(rows, screen, models, job.options, progress)
    if not job.roles:
        return development, Candidate(job.state, {}, screen, screen)
    if not (outcomes := development.run(job.state, rows, "Running the starting prompt")):
        raise BadReplyError("There is nothing to calibrate: no row is left beside the demos. Add rows.")
    for warning in without_verdict(outcomes.values()):
        warn(warning)
    return development, development.candidate(job.state, outcomes, job.taught_groups)
