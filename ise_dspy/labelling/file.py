"""The label file that a run writes. Nothing that an earlier run or the user put in it is lost."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from ise_dspy.data.options import DataOptions
from ise_dspy.data.rows import Label
from ise_dspy.data.tables import MAX_BYTES, Layout, column_key, listed
from ise_dspy.data.writing import encoded, holds_only_values
from ise_dspy.errors import InputError
from ise_dspy.files import check_writable, read_bytes, write_whole
from ise_dspy.labelling.entries import Entry, comparable
from ise_dspy.labelling.questions import RandomSample
from ise_dspy.labelling.sheet import read_answers, sheet_row
from ise_dspy.labelling.table import LabelTable

QUICK_ROWS = 2_000  # A file of up to this many rows is written whole after each answer.


class LabelFile:
    """Opening it brings `table` up to date with an earlier run's file, and with answers that a crash left behind."""

    def __init__(
        self, path: Path, table: LabelTable, events: Any, options: DataOptions, fields: tuple[str, ...]
    ) -> None:
        self._path, self._table = path, table
        self._journal = path.with_name(f".{path.name}.answers.jsonl")
        self._layout, self._needs_backup = Layout(), False
        if os.path.isfile(path) and path.stat().st_size:  # noqa: PTH113 (Path's raises on a long name)
            earlier = table
            if not (isinstance(events, str | os.PathLike) and Path(events).resolve() == path.resolve()):
                earlier = _read_earlier(path, options, fields)
                self._needs_backup = _resume(table, earlier, path)
            self._layout = earlier.layout or Layout()
            self._needs_backup |= not (earlier.layout or holds_only_values(path, options.scenario_column))
        if os.path.isfile(self._journal):  # noqa: PTH113
            for entry, label in read_answers(self._journal, table, None).items():
                entry.answer(label)

    def check(self) -> None:
        """Find out before any call is paid for, or any question asked, that the file could not be written."""
        check_writable(self._path)
        self._encoded()

    def save(self, sample: RandomSample) -> None:
        sample.record_chances()
        if self._needs_backup:
            self._back_up()
        write_whole(self._path.resolve(), self._encoded(), private=True)
        self._journal.unlink(missing_ok=True)

    def save_answers(self, sample: RandomSample, answers: Mapping[Entry, Label | None]) -> None:
        """A large file is slow to write, so its answers go to a journal, in the form of a sheet, until `save`."""
        if len(self._table.rows) <= QUICK_ROWS:
            self.save(sample)
        else:
            rows = [sheet_row(self._table, entry, label) for entry, label in answers.items()]
            write_whole(self._journal, encoded(self._journal, rows), private=True)

    def _encoded(self) -> bytes:
        return encoded(self._path, [entry.written() for entry in self._table.rows], self._layout)

    def _back_up(self) -> None:
        names = (self._path.with_stem(f"{self._path.stem}.original{f'-{n}' if n > 1 else ''}") for n in count(1))
        backup = next(name for name in names if not name.exists())
        write_whole(backup, read_bytes(self._path, max_bytes=MAX_BYTES), private=True)
        self._table.notices.append(f"Not all of {self._path} could be written back. {backup} is the file as it was.")
        self._needs_backup = False


def _read_earlier(path: Path, options: DataOptions, fields: tuple[str, ...]) -> LabelTable:
    try:
        return LabelTable.read(path, options, fields)
    except InputError as error:
        problem = f"{path} exists, and is no label file of these events"
        raise InputError(f"{problem}. Choose another --out. ({error})") from None


def _resume(table: LabelTable, earlier: LabelTable, path: Path) -> bool:
    """Copy the earlier file's labels, and the cells that the events lack. True if any other cell is replaced."""
    columns = {column_key(name) for entry in table.rows for name in entry.cells}
    pairs = _pairs(table, earlier, columns)
    paired = set(pairs.values())
    gone = (old for old in earlier.rows if old not in paired)
    if lost := [old.id for old in gone if old.by_people or comparable(old.cells).keys() - columns]:
        raise InputError(
            f"{path} holds people's labels or added columns for {len(lost):,} rows that are not among these events, "
            f"such as ids {listed(lost, 3)}. They would be lost, so choose another --out."
        )
    differing, replaced = [], False
    for entry, old in pairs.items():
        if entry.by_people and old.by_people and entry.label != old.label and not old.asked:
            differing.append(entry.id)
        if old.by_people or not (entry.by_people or (entry.label and not old.label)):
            entry.copy_label(old)
        filled, names = comparable(entry.cells), {column_key(name): name for name in entry.cells}
        replaced |= any(filled.get(key, text) != text for key, text in comparable(old.cells).items())
        lacking = ((column_key(name), name, value) for name, value in old.cells.items())
        entry.cells |= {names.get(key, name): value for key, name, value in lacking if key not in filled}
    if differing:
        table.notices.append(f"People's labels in {path} were kept, though the events differ: {listed(differing)}.")
    return replaced


def _pairs(table: LabelTable, earlier: LabelTable, columns: set[str]) -> dict[Entry, Entry]:
    """Match each row to its earlier one. Copies of a text are told apart by their other cells, or else by order."""
    shared = columns & {column_key(name) for old in earlier.rows for name in old.cells}

    def with_cells(entry: Entry) -> Hashable:
        return entry.key, frozenset(cell for cell in comparable(entry.cells).items() if cell[0] in shared)

    pairs: dict[Entry, Entry] = {}
    keys: list[Callable[[Entry], Hashable]] = [with_cells, lambda entry: entry.key]
    for key in keys:
        waiting, paired = defaultdict[Hashable, deque[Entry]](deque), set(pairs.values())
        for old in earlier.rows:
            if old not in paired:
                waiting[key(old)].append(old)
        for entry in table.rows:
            if entry not in pairs and (olds := waiting.get(key(entry))):
                pairs[entry] = olds.popleft()
    return pairs
