"""Choose the rows that are most worth a person's time, and keep each answer as it is given."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path

from ise_dspy.data.rows import Label
from ise_dspy.data.writing import encoded
from ise_dspy.files import write_whole
from ise_dspy.labelling.entries import Entry
from ise_dspy.labelling.sample import RandomSample
from ise_dspy.labelling.sheet import sheet_row
from ise_dspy.labelling.table import LabelTable

QUICK_ROWS = 2_000  # Up to here, the whole label file is written after each key.


def choose(table: LabelTable, sample: RandomSample, doubts: Mapping[str, float], count: int) -> list[Entry]:
    """Half at random and half by doubt, in turn, so that stopping early leaves some of each. They are marked as asked.

    Where people have labelled everything, the questions are its conflicts and its likeliest mistakes.
    """
    doubted = (table.texts[text] for text in doubts)
    if unlabelled := sum(not entry.by_people for entry in table.entries):
        fresh = (copies for copies in doubted if not any(entry.answered for entry in copies))
        pool = [entry for copies in fresh for entry in islice((one for one in copies if not one.by_people), 1)]
        random = sample.next(count if count >= unlabelled else count - min(count // 2, len(pool)))
        if len({*random, *pool}) < count:
            random = sample.next(count)
    else:
        sides = (
            {one.label: one for one in copies[::-1] if not (one.asked and one.answered)} for copies in table.conflicts()
        )
        pool = [entry for side in sides for entry in side.values()]
        pool += [copies[0] for copies in doubted if not any(entry.asked for entry in copies)]
        random = []
    drawn = set(random)
    doubtful = list(islice((entry for entry in dict.fromkeys(pool) if entry not in drawn), count - len(random)))
    for entry in (*random, *doubtful):
        entry.asked = "random" if entry in drawn else entry.asked or "doubtful"
    return [entry for pair in zip_longest(random, doubtful) for entry in pair if entry]


class Interview:
    """Questions for a person who is present. An answer is on disk by the time that `answer` returns.

    A large label file is slow to write, so until the end its answers wait in `journal`, which reads like a sheet.
    """

    def __init__(self, table: LabelTable, entries: list[Entry], save: Callable[[], None], journal: Path) -> None:
        self._table, self._entries, self._save, self._journal = table, entries, save, journal
        self._before = [replace(entry) for entry in entries]
        self.scenarios = [entry.scenario for entry in entries]
        self.contexts = [table.context(entry) for entry in entries]
        self.answers: dict[int, Label] = {}

    def answer(self, index: int, label: Label | None) -> None:
        """`None` takes an answer back."""
        self._entries[index].copy_label(self._before[index])
        self.answers.pop(index, None)
        if label:
            self.answers[index] = label
            self._entries[index].answer(label)
        if len(self._table.rows) <= QUICK_ROWS:
            self._save()
        else:
            rows = [sheet_row(self._table, entry, self.answers.get(n)) for n, entry in enumerate(self._entries)]
            write_whole(self._journal, encoded(self._journal, rows), private=True)
