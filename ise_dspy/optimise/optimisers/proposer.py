"""What GEPA's teacher is asked: its minibatch, with each stage's words, and a page of the lesson's reading."""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any

from dspy.teleprompt.gepa import InstructionProposer

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.deliberation import label_of
from ise_dspy.deliberators.stages.prompt import one_line
from ise_dspy.errors import TooLongError
from ise_dspy.optimise.reward import CORRECT, judgement

PAGE_BYTES = 80_000  # About 20,000 tokens.
GUIDANCE = (
    "State general rules that would have led to the right decisions, and keep the rules that already work. "
    "A few labels may be wrong, so trust a pattern and not a lone example. "
    "Do not quote the examples, and do not describe the format of the reply. Keep to the instruction's language."
)

Record = Mapping[str, Any]


class Proposer(InstructionProposer):
    """DSPy's, counted, since GEPA swallows its failures. A teacher with a short context is shown fewer rows."""

    def __init__(self, max_characters: int) -> None:
        super().__init__(additional_instructions=GUIDANCE, max_chars=max_characters)
        self.asked = self.answered = 0
        self.read: set[str] = set()
        self._reading: list[Record] = []
        self._room = PAGE_BYTES

    def set_reading(self, rows: Sequence[Row], mistakes: Collection[str]) -> None:
        self._reading = [_record(row, mistaken=row.id in mistakes) for row in rows]

    def __call__(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Record]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        self.asked += 1
        rewritten: dict[str, str] = {}
        for stage in filter(reflective_dataset.get, components_to_update):
            rewritten |= self._rewrite(candidate, stage, reflective_dataset[stage])
        self.answered += 1
        page = self._page()
        self._reading = self._reading[len(page) :] + page
        return rewritten

    def _page(self) -> list[Record]:
        ends = accumulate(map(_size, self._reading))
        return [record for record, end in zip(self._reading, ends, strict=True) if end <= self._room]

    def _rewrite(self, candidate: dict[str, str], stage: str, minibatch: Sequence[Record]) -> dict[str, str]:
        page = self._page()
        try:
            rewritten = dict(super().__call__(candidate, {stage: [*minibatch, *page]}, [stage]))
        except TooLongError:
            if page:
                self._room = sum(map(_size, page)) // 2
                return self._rewrite(candidate, stage, minibatch)
            if len(minibatch) == 1:
                raise
            mistakes_first = sorted(minibatch, key=lambda record: record["Feedback"].startswith(CORRECT))
            return self._rewrite(candidate, stage, mistakes_first[: len(minibatch) // 2])
        self.read |= {record["Inputs"].get("scenario") for record in (*minibatch, *page)}
        return rewritten


def _record(row: Row, *, mistaken: bool) -> Record:
    """In GEPA's own form, with the program's verdict alone."""
    return {
        "Inputs": {"scenario": row.scenario},
        "Generated Outputs": {"decision": label_of(row.act != mistaken)},
        "Feedback": judgement(row, mistaken=mistaken),
    }


def _size(record: Record) -> int:
    return len(one_line(record).encode())
