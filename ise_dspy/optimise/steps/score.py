"""Step 2: fit the screen, and score the starting prompt on the development rows."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from ise_dspy.data.sample import rejoined
from ise_dspy.evaluation.outcomes import without_verdict
from ise_dspy.evaluation.progress import Progress
from ise_dspy.fitting.encoding import Encoded, encode_rows, load_encoder
from ise_dspy.fitting.screen import fit_screen, with_policy_check
from ise_dspy.optimise.development import Candidate, Development, Outcomes
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.rows import rarer_count
from ise_dspy.programs.roles import Models


def score(job: Job, models: Models, progress: Progress, warn: Callable[[str], None]) -> tuple[Development, Candidate]:
    """A screen is free, so it also learns from the rows that `--limit` keeps from the model."""
    rows, options = job.data.development, job.options
    every_row = rejoined(rows, job.data.spare)
    texts, encoded = [row.scenario for row in every_row], None
    if options.screen and (encoder := load_encoder(options.encoder, texts)):
        with progress.task("Encoding the rows", len(texts)) as advance:
            encoded = encode_rows(encoder, texts, advance)
    with progress.task("Fitting the screen", None) if options.screen else nullcontext():
        words, screen = fit_screen(every_row, options.seed, len(rows), encoded)
    development = Development(rows, words, screen, models, options, progress, warn)
    if not job.roles:
        return development, Candidate(job.state, {}, screen, screen)
    # The held-out rows are enough for now, unless a hidden state must be fitted, or the screen must learn the policy.
    learns_policy = job.state.policy and options.screen
    if job.optimiser.starts_on_held_out and rarer_count(job.held_out) and not (job.reads_hidden_state or learns_policy):
        rows = job.held_out
    start = development.candidate(job.state, rows, "Running the starting prompt", job.tuned_groups)
    for warning in without_verdict(start.outcomes.values()):
        warn(warning)
    if learns_policy:
        development = _with_policy_checks(development, start.outcomes, encoded)
        start = development.candidate(job.state, rows, "Running the starting prompt", job.tuned_groups)
    return development, start


def _with_policy_checks(development: Development, outcomes: Outcomes, encoded: Encoded | None) -> Development:
    rows, seed = development.rows, development.options.seed
    said = [outcomes[row.id].own_decision if row.id in outcomes else None for row in rows]
    answered = np.array([one is not None for one in said])
    against = answered & [one != row.label for one, row in zip(said, rows, strict=True)]
    words = with_policy_check(development.words, rows, against, answered, seed, None)
    screen = with_policy_check(development.screen, rows, against, answered, seed, encoded) if encoded else words
    return replace(development, words=words, screen=screen)
