"""Choose the rows that are most worth a person's time, and keep each answer as it is given."""

import json
from collections.abc import Callable, Mapping
from itertools import chain, islice, zip_longest
from pathlib import Path

from ise_dspy.data.rows import Label
from ise_dspy.files import write_whole
from ise_dspy.labelling.entries import Asked
from ise_dspy.labelling.sample import RandomSample
from ise_dspy.labelling.table import LabelTable

QUICK_ROWS = 2_000  # Up to here, the whole label file is written after each key.


def choose(table: LabelTable, sample: RandomSample, doubts: Mapping[str, float], count: int) -> list[str]:
    """Half at random and half by doubt, in turn, so that stopping early leaves some of each. They are marked as asked.

    Where people have labelled everything, the questions are its conflicts and its likeliest mistakes.
    """
    unlabelled = {text for text, copies in table.texts.items() if not all(entry.by_people for entry in copies)}
    if unlabelled:
        pool = [text for text in doubts if text in unlabelled and not table.answered(text)]
        random = sample.next(count if count >= len(unlabelled) else count - min(count // 2, len(pool)))
        if len(random) + len(set(pool) - set(random)) < count:
            random = sample.next(count)
    else:
        fresh = (text for text in doubts if not any(entry.asked for entry in table.texts[text]))
        random, pool = [], list(dict.fromkeys(chain(table.conflicts(), fresh)))
    drawn = set(random)
    doubtful = list(islice((text for text in pool if text not in drawn), count - len(random)))
    reasons: dict[Asked, list[str]] = {"random": random, "doubtful": doubtful}
    for reason, texts in reasons.items():
        for entry in (entry for text in texts for entry in table.texts[text]):
            entry.asked = "random" if entry.asked == "random" else reason
    return [text for pair in zip_longest(random, doubtful) for text in pair if text]


class Interview:
    """Questions for a person who is present. An answer is on disk by the time that `answer` returns.

    A large label file is slow to write, so until the end its answers wait in `journal`, which reads like a sheet.
    """

    def __init__(self, table: LabelTable, texts: list[str], save: Callable[[], None], journal: Path) -> None:
        self._table, self._texts, self._save, self._journal = table, texts, save, journal
        self._before = [table.copy_of(text) for text in texts]
        self.scenarios = [copies[0].scenario for copies in self._before]
        self.answers: dict[int, Label] = {}

    def answer(self, index: int, label: Label | None) -> None:
        """`None` takes an answer back."""
        for entry, before in zip(self._table.texts[self._texts[index]], self._before[index], strict=True):
            entry.copy_label(before)
        self.answers.pop(index, None)
        if label:
            self.answers[index] = label
            self._table.give_answer(self._texts[index], label)
        if len(self._table.entries) <= QUICK_ROWS:
            self._save()
        else:
            rows = (
                {"id": copies[0].id, "scenario": copies[0].scenario, "label": self.answers.get(number)}
                for number, copies in enumerate(self._before)
            )
            write_whole(self._journal, "".join(json.dumps(row) + "\n" for row in rows))
