"""A search that learns from the mistakes on all the development rows, and is judged only on rows that it has not seen.

It takes the rows a third at a time. Each third first tries the best prompt so far, which has never seen it, and then
teaches the next one. If those tries, pooled, do not beat the incoming prompt, the search has failed. If they do, the
last third teaches too, except under a cap, whose threshold needs rows that no search has seen.
"""

from collections.abc import Callable, Sequence

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.errors import BadReplyError, TooLongError
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.optimise.bench import Heard
from ise_dspy.optimise.search import Proposal, Search
from ise_dspy.optimise.trial import ENOUGH_TO_ADOPT, ENOUGH_TO_DROP, Trial

# From a lesson and the third's other rows to better prompts than `search.state`, best first.
Learn = Callable[[list[Row], list[Row]], Sequence[State]]


def in_lessons(search: Search, learn: Learn, lesson_rows: int) -> Proposal:
    bench, incoming = search.bench, search.state
    replies: dict[str, Outcome] = {}
    tried_on: list[Row] = []

    def trial(state: State, heard: Heard, rows: Sequence[Row]) -> Trial:
        return Trial.of(bench, state, heard, rows)

    def tried(state: State, rows: Sequence[Row]) -> Trial:
        return trial(state, bench.run(state, rows, "Trying a candidate"), rows)

    def first_sound(candidates: Sequence[State], rows: Sequence[Row], rival: State, margin: float) -> State:
        """The first candidate that is not behind its rival on these rows by the margin, or else the rival."""
        for candidate in candidates:
            try:
                if tried(rival, rows).lead_over(tried(candidate, rows)) < margin:
                    return candidate
            except (BadReplyError, TooLongError):
                continue
        return rival

    def taught(state: State, rows: list[Row]) -> tuple[Sequence[State], list[Row]]:
        search.start_from(state, rows)
        lesson = search.review.lesson(rows := bench.reaching(rows), lesson_rows, search.rng)
        return learn(lesson, [row for row in rows if row not in lesson]) if lesson else [], lesson

    best, (*teaching, last) = incoming, search.thirds
    for third, following in zip(teaching, search.thirds[1:], strict=True):
        search.tuned_groups |= {row.group for row in third}
        candidates = [*taught(best, third)[0], best]
        if following and candidates[0] != incoming:
            best = first_sound(candidates, following, incoming, ENOUGH_TO_DROP)
            replies |= bench.run(best, following, "Trying a candidate")
            tried_on += following

    ended = "it had learnt from every third of the rows"
    if not search.found:
        return Proposal([], 0, "the development rows showed no wrong verdict to learn from")
    if best == incoming:
        return Proposal([], 0, "no rewrite did better on the mistakes that it was shown")
    proposal = Proposal([best], 0, ended, replies=replies, tried_on=tried_on)
    if trial(best, replies, tried_on).lead_over(tried(incoming, tried_on)) < ENOUGH_TO_ADOPT:
        return proposal.but(ended="its rewrites were not shown to be better on rows that they had not seen")
    if bench.options.goal.capped:
        return proposal.but(ended="it had learnt from all the rows but those kept for the threshold")
    rewrites, lesson = taught(best, last)
    final = first_sound(rewrites[:1], last, best, 0)
    return proposal.but(candidates=[final], before_lesson=bench.run(best, lesson, "") if final != best else {})
