"""What a new user's first dismissals quieten, before any welcome has shown what else they like."""

import asyncio
import random
import statistics
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.month import kinds_in
from ise_dspy.serving.history import MAX_BACKGROUND, Past
from ise_dspy.serving.kinds import quiet_kind_of
from ise_dspy.serving.similarity import Similarity

DRAWS, UNRELATED_DISMISSALS = 5, 8


def table() -> Iterator[str]:
    yield "| A new user has dismissed | Quietened | Target |"
    yield "|---|---|---|"
    for (what, target), quiet in asyncio.run(_quietened(kinds_in("nudges"))).items():
        yield f"| {what} | {sum(quiet):,} of {len(quiet):,} ({statistics.fmean(quiet):.1%}) | {target} |"


async def _quietened(kinds: dict[str, list[list[str]]]) -> dict[tuple[str, str], list[bool]]:
    similarity, draws, found = Similarity(None), random.Random(0), defaultdict(list)
    routine = [wordings[0] for wordings in kinds_in("routine")["routine"]]
    kind_of = {wording: kind for kind, events in kinds.items() for wordings in events for wording in wordings}

    async def quiet(texts: list[str], dismissed: list[str]) -> list[bool]:
        ratings = [Past(text, 0, text, text, label="ABSTAIN") for text in dismissed]
        passed_over = [Past(text, 0, text, text) for text in draws.sample(routine, MAX_BACKGROUND)]

        async def background() -> list[Past]:
            return passed_over

        events = [Past(text, 0, text, text) for text in texts if text not in dismissed]
        return [bool(await quiet_kind_of(event, ratings, similarity, background)) for event in events]

    for kind in [*kinds] * DRAWS:
        own, others = ([text for text in kind_of if (kind_of[text] == kind) == same] for same in (True, False))
        three = [draws.choice(wordings) for wordings in draws.sample(kinds[kind], 3)]
        found["Three events of a kind: its other wordings", "85% or more"] += await quiet(own, three)
        found["Three events of a kind: other kinds", "2% at most"] += await quiet(others, three)
        assorted = draws.sample(sorted(kinds), UNRELATED_DISMISSALS)
        one_each = [draws.choice(draws.choice(kinds[one])) for one in assorted]
        found["One event each of eight kinds: any event", "-"] += await quiet(draws.sample([*kind_of], 20), one_each)
    return found
