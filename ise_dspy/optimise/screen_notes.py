"""What a compile says of its screen, and of the labels that go against its policy."""

from collections.abc import Iterator

from ise_dspy.deliberators.tiers.cascade import Cascade
from ise_dspy.evaluation.outcomes import MAX_NAMED
from ise_dspy.optimise.development import Candidate


def what_it_reads(cascade: Cascade) -> Iterator[str]:
    if len(cascade.screen) > 1 and (encoder := cascade.danger.encoder):
        yield f"The screen reads words and meaning, with the encoder {encoder.name}."
    elif encoder := cascade.danger.encoder:
        yield f"The encoder {encoder.name} added nothing to the words out of fold, so it only checks for danger."
    elif cascade.screen:
        yield "The screen reads words alone, so it may miss danger that is told in unusual words."


def against_policy(start: Candidate) -> list[str]:
    """The rows on which the model, reading the policy, differs from the label. Those it is surest of come first."""
    differing = [one for one in start.outcomes.values() if one.own_decision not in (None, one.row.label)]
    differing.sort(key=lambda one: -abs((one.probability or 0) - 0.5))
    return [one.row.id for one in differing] if start.state.policy else []


def on_the_policy(cascade: Cascade, against: list[str]) -> Iterator[str]:
    if against:
        names = ", ".join(against[:MAX_NAMED]) + (", …; --json lists all" if len(against) > MAX_NAMED else "")
        learnt = " The screen passes their kind on." if any(tier.policy for tier in cascade.screen) else ""
        yield (
            f"Labels that go against the policy, as the model reads it: {len(against):,} ({names}).{learnt} "
            "Correct them, or the policy."
        )
