"""A guide says where a team draws its line. It follows each stage's instructions, under a heading of its own."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.state import State
from ise_dspy.deliberators.tiers.terms import words

HEADINGS = {"en": "\nWhere this team draws the line:\n", "zh": "\n这个团队的判断标准：\n"}
QUOTE_WORDS, SHORTEST_ROW = 8, 4  # A run of eight words is a quotation, and so is the whole of a shorter row.
STOCK_PHRASE = 3  # A run that is in this many groups belongs to no one row.
_SENTENCE = re.compile(r"(?<=[.!?;]\s)|(?<=[。！？；\n])")


def parts_of(instructions: str) -> tuple[str, str]:
    """The instructions without any guide, and the guide."""
    task, *guide = re.split("|".join(HEADINGS.values()), instructions, maxsplit=1)
    return task, "".join(guide)


def guide_of(state: State) -> str:
    return next((parts_of(stage.signature.instructions)[1] for stage in state.stages.values()), "")


def with_guide(state: State, guide: str) -> State:
    stages = {}
    for name, stage in state.stages.items():
        text = parts_of(stage.signature.instructions)[0] + (HEADINGS[state.language] + guide if guide else "")
        stages[name] = stage.model_copy(update={"signature": stage.signature.with_instructions(text)})
    return state.but(stages=stages)


def without_quotations(guide: str, rows: Sequence[Row]) -> str:
    """A guide goes into every prompt and every export, so a sentence that repeats someone's text is dropped."""
    sentences = _SENTENCE.split(guide)
    sizes = range(SHORTEST_ROW, QUOTE_WORDS + 1)
    runs = [{run for size in sizes for run in _runs(words(sentence), size)} for sentence in sentences]
    wanted, groups = set().union(*runs), defaultdict[tuple[str, ...], set[str]](set)
    for row in rows:
        own = words(row.scenario)
        for run in wanted.intersection(_runs(own, min(len(own), QUOTE_WORDS))):
            groups[run].add(row.group)
    quoted = {run for run, found in groups.items() if len(found) < STOCK_PHRASE}
    return "".join(sentence for sentence, own in zip(sentences, runs, strict=True) if not own & quoted).strip()


def _runs(items: Sequence[str], size: int) -> list[tuple[str, ...]]:
    return [tuple(items[start : start + size]) for start in range(len(items) - size + 1)]
