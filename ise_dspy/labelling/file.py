"""The label file that a run writes, and what it must not lose on the way."""

import os
from itertools import count
from pathlib import Path
from typing import Any

from ise_dspy.data.options import DataOptions
from ise_dspy.data.tables import MAX_BYTES, Layout
from ise_dspy.data.writing import encoded, holds_only_values
from ise_dspy.errors import InputError
from ise_dspy.files import check_writable, read_bytes, write_whole
from ise_dspy.labelling.resume import resume
from ise_dspy.labelling.sample import RandomSample
from ise_dspy.labelling.sheet import read_answers
from ise_dspy.labelling.table import LabelTable


class LabelFile:
    """Opening it brings `table` up to date with an earlier run's file, and with answers that a crash left behind."""

    def __init__(
        self, path: Path, table: LabelTable, events: Any, options: DataOptions, fields: tuple[str, ...]
    ) -> None:
        self.path, self._table = path, table
        self.journal = path.with_name(f".{path.name}.answers.jsonl")
        self._layout, self._needs_backup = Layout(), False
        if os.path.isfile(path) and path.stat().st_size:  # noqa: PTH113 (Path's raises on a long name)
            earlier = table
            if not (isinstance(events, str | os.PathLike) and Path(events).resolve() == path.resolve()):
                earlier = _read_earlier(path, options, fields)
                self._needs_backup = resume(table, earlier, path)
            self._layout = earlier.layout or Layout()
            self._needs_backup |= not (earlier.layout or holds_only_values(path, options.scenario_column))
        if os.path.isfile(self.journal):  # noqa: PTH113
            for entry, label in read_answers(self.journal, table, None).items():
                entry.answer(label)

    def check(self) -> None:
        """Find out before any call is paid for, or any question asked, that the file could not be written."""
        check_writable(self.path)
        self._encoded()

    def save(self, sample: RandomSample) -> None:
        sample.record_chances()
        if self._needs_backup:
            self._back_up()
        write_whole(self.path.resolve(), self._encoded(), private=True)
        self.journal.unlink(missing_ok=True)

    def _encoded(self) -> bytes:
        return encoded(self.path, [entry.written() for entry in self._table.rows], self._layout)

    def _back_up(self) -> None:
        names = (self.path.with_stem(f"{self.path.stem}.original{f'-{n}' if n > 1 else ''}") for n in count(1))
        backup = next(name for name in names if not name.exists())
        write_whole(backup, read_bytes(self.path, max_bytes=MAX_BYTES), private=True)
        self._table.notices.append(f"Not all of {self.path} could be written back. {backup} is the file as it was.")
        self._needs_backup = False


def _read_earlier(path: Path, options: DataOptions, fields: tuple[str, ...]) -> LabelTable:
    try:
        return LabelTable.read(path, options, fields)
    except InputError as error:
        problem = f"{path} exists, and is no label file of these events"
        raise InputError(f"{problem}. Choose another --out. ({error})") from None
