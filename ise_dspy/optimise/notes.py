"""What a compile tells its user in words: warnings before it starts, and advice and notices once it ends."""

from collections.abc import Iterator

from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.evaluation.outcomes import MAX_NAMED
from ise_dspy.fitting.bands import best_point
from ise_dspy.fitting.figures import NOTICEABLE
from ise_dspy.fitting.goal import CallBudget
from ise_dspy.optimise.development import Development
from ise_dspy.optimise.job import Job
from ise_dspy.optimise.steps.choose import Choice

WORTHWHILE_SAVING = 0.25  # As a share of the calls.


def opening_warnings(job: Job) -> Iterator[str]:
    """What the user should hear before a call is paid for."""
    if job.source.deliberator.stale:
        yield (
            "The prompts have changed since their calibration, so it is fitted afresh. If they were tuned on these "
            "rows, the threshold and the scores will flatter them."
        )
    if job.options.policy and not job.roles:
        yield "A screen cannot read a policy, so with no model --policy has no effect. Only the labels do."
    if job.options.encoder and not job.options.screen:
        yield "Only a screen has an encoder, so without --screen, --encoder has no effect."
    if "teacher" in job.roles and not job.optimiser.asks_a_teacher:
        yield f"The optimiser {job.options.optimiser_name} never calls a teacher, so --teacher has no effect."


def model_labels_notice(job: Job) -> Iterator[str]:
    if job.by_sample:
        yield (
            f"A model labelled most development rows, so people's {len(job.answers):,} answers set the threshold and "
            "any caps. Each answer is scored at a threshold that was chosen without it."
        )
    elif job.answers:
        yield "There are too few answers from people to set the threshold, so it rests on a model's labels."


def policy_advice(cascade: Cascade, against: list[str]) -> Iterator[str]:
    if against:
        names = ", ".join(against[:MAX_NAMED]) + (", …; --json lists all" if len(against) > MAX_NAMED else "")
        learnt = " The screen passes their kind on." if any(tier.policy for tier in cascade.screen) else ""
        yield (
            f"Labels that go against the policy, as the model reads it: {len(against):,} ({names}).{learnt} "
            "Correct them, or the policy."
        )


def screen_advice(development: Development, choice: Choice) -> Iterator[str]:
    """What a screen would do for a program that has none. The scores are already in hand, so finding out is free."""
    options, labels, plain = development.options, development.labels, choice.points["compiled"]
    if options.screen:
        return
    screened = choice.winner.fit.behind(development.screen, labels, development.max_band, seed=options.seed)
    point = best_point(labels, screened.method, options.goal, CallBudget(gate_tolerance=options.gate_tolerance))
    gained, saved = point.merit - plain.merit, 1 - point.calls / max(plain.calls, 1)
    if point.meets_goal and (gained > 2 * NOTICEABLE or (saved >= WORTHWHILE_SAVING and gained > -2 * NOTICEABLE)):
        yield (
            f"With --screen, a decision would take {point.calls:.2f} calls in place of {plain.calls:.2f}, at a "
            f"development F1 of {point.rate('f1'):.3f} against {plain.rate('f1'):.3f}."
        )
