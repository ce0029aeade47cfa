"""Race the finalists on rows that no search has seen. A tie goes to fewer tokens."""

import random
from collections.abc import Callable, Sequence

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.errors import BadReplyError, IseError
from ise_dspy.optimise.demos import has_demos
from ise_dspy.optimise.development import Development
from ise_dspy.optimise.result import Finalist
from ise_dspy.optimise.rows import demo_groups, outside
from ise_dspy.optimise.search import Proposal
from ise_dspy.optimise.trial import ENOUGH_TO_ADOPT, ENOUGH_TO_DROP, Trial

FIRST_LAP = 60  # Rows. Each lap after it doubles the distance.


def race(
    development: Development, incoming: State, proposal: Proposal, warn: Callable[[str], None]
) -> tuple[int, list[Finalist]]:
    """The finalists, of which the first is the starting prompt, and the winner's place among them."""
    states = [incoming, *proposal.candidates]
    entrants = [
        place for place, state in enumerate(states) if not development.options.require_demos or has_demos(state)
    ]
    rows = (
        proposal.tried_on
        or outside(development.rows, proposal.seen | demo_groups(states, development.rows))
        or development.rows
    )
    if proposal.replies:  # The search has already tried each of its steps on rows that it had not yet seen.
        outcomes = development.run(incoming, rows, "Running the starting prompt"), proposal.replies
        trials = {place: Trial.of(development, incoming, replies, rows) for place, replies in enumerate(outcomes)}
    else:
        trials = _in_laps(development, states, entrants, rows, warn)
    if not (finished := [place for place in entrants if place in trials and trials[place].rows == len(rows)]):
        raise IseError(
            "The search made no demos, and --require-demos needs them. Try --optimiser labeled, or a --teacher."
        )
    best = _leader(trials, finished)
    if best and proposal.replies and trials[best].lead_over(trials[0]) < ENOUGH_TO_ADOPT:
        best = 0
    finalists = [
        Finalist(
            name=f"candidate {place}" if place else "incoming",
            f1=trial.point.rate("f1"),
            rows=trial.rows,
            tokens=trial.tokens,
            meets_goal=trial.point.meets_goal,
            chosen=place == best,
        )
        for place, trial in trials.items()
    ]
    return best, finalists


def _in_laps(
    development: Development,
    states: Sequence[State],
    entrants: Sequence[int],
    rows: Sequence[Row],
    warn: Callable[[str], None],
) -> dict[int, Trial]:
    """Each finalist's last trial. One that is clearly behind after a lap runs no further."""
    rows = random.Random(development.options.seed).sample(rows, len(rows))
    running, trials = sorted({0, *entrants}), {}
    distance = FIRST_LAP if len(running) > 1 else len(rows)
    while True:
        lap = rows if 1.5 * distance >= len(rows) else rows[:distance]
        for place in list(running):
            try:
                outcomes = development.run(states[place], lap, f"Running finalist {place}")
                trials[place] = Trial.of(development, states[place], outcomes, lap)
            except BadReplyError as error:
                warn(f"Finalist {place} was dropped. {error}")
                running.remove(place)
                trials.pop(place, None)
        if len(lap) == len(rows) or not (rivals := [place for place in running if place in entrants]):
            return trials
        leader = trials[_leader(trials, rivals)]
        running = [place for place in running if not place or leader.lead_over(trials[place]) < ENOUGH_TO_DROP]
        distance *= 2


def _leader(trials: dict[int, Trial], places: Sequence[int]) -> int:
    def rank(place: int) -> tuple[float, ...]:
        trial = trials[place]
        return trial.point.shortfall, -round(trial.point.merit, 9), trial.tokens

    return min(places, key=rank)
