"""A search that learns from the mistakes on all the development rows, and is judged only on rows that it has not seen.

It takes the rows a third at a time. Each third first tries the best prompt so far, which has never seen it, and then
teaches the next one. If those tries, pooled, do not beat the incoming prompt, the search has failed. If they do, the
last third teaches too, except under a cap, whose threshold needs rows that no search has seen.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.errors import BadReplyError
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.optimise.mistakes import Lesson
from ise_dspy.optimise.search import Proposal, Search
from ise_dspy.optimise.trial import ENOUGH_TO_ADOPT, Trial

Learn = Callable[[Lesson], Sequence[State]]  # To better prompts than `search.state`, best first.


def in_lessons(search: Search, learn: Learn, exercises: int) -> Proposal:
    development, incoming = search.development, search.state

    def trial(state: State, rows: Sequence[Row]) -> Trial:
        return Trial.of(development, state, development.run(state, rows, "Trying a candidate"), rows)

    def rewrite(parent: State, rows: list[Row], *checks: list[Row]) -> tuple[State, Lesson]:
        """The better of a prompt and its rewrite, and the lesson. Any change mends some mistakes by luck alone."""
        search.start_from(parent, rows)
        lesson = search.review.lesson(development.passed_on(rows), exercises, search.rng)
        for child in learn(lesson) if lesson.exercises and all(checks) else ():
            with suppress(BadReplyError):
                better = all(trial(child, rows).loss < trial(parent, rows).loss for rows in checks)
                return child if better else parent, lesson
        return parent, lesson

    best, last = incoming, search.thirds[-1]
    replies: dict[str, Outcome] = {}
    tried_on: list[Row] = []
    for third, following in pairwise(search.thirds):
        search.tuned_groups |= {row.group for row in third}
        # The incoming prompt has already run everywhere, so against it the fairer check is also the free one.
        best, _ = rewrite(best, third, following if best == incoming else third)
        if best != incoming:
            replies |= development.run(best, following, "Trying a candidate")
            tried_on += following

    if not search.found:
        return Proposal([], 0, "its training rows showed no wrong verdict to learn from")
    if not tried_on:
        return Proposal([], 0, "no rewrite did better on rows that it had not seen")
    proposal = Proposal([best], 0, "it had learnt from all the rows", replies=replies, tried_on=tried_on)
    if Trial.of(development, best, replies, tried_on).lead_over(trial(incoming, tried_on)) < ENOUGH_TO_ADOPT:
        return proposal.but(ended="its rewrites were not shown to be better on rows that they had not seen")
    if development.options.goal.capped:
        return proposal.but(ended="it had learnt from all the rows but those kept for the threshold")
    # No rows are left to try this rewrite on, and its own lesson flatters it, so it is checked on twice as many.
    final, lesson = rewrite(best, last, last, search.thirds[-2] + last)
    shown = lesson.exercises + lesson.reading if final != best else []
    return proposal.but(candidates=[final], before_lesson=development.run(best, shown, ""))
