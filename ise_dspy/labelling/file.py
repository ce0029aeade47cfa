"""The label file that a run writes, and what it must not lose on the way."""

import os
from pathlib import Path
from typing import Any

from ise_dspy.data.options import DataOptions
from ise_dspy.data.tables import MAX_BYTES
from ise_dspy.errors import InputError
from ise_dspy.files import check_writable, read_bytes, write_whole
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
        exists = os.path.isfile(path) and path.stat().st_size > 0  # noqa: PTH113 (Path's raises on a long name)
        self._in_place = exists and isinstance(events, str | os.PathLike) and Path(events).resolve() == path.resolve()
        if exists and not self._in_place:
            try:
                earlier = LabelTable.read(path, options, fields)
            except InputError as error:
                problem = f"{path} exists, and is no label file of these events"
                raise InputError(f"{problem}. Choose another --out. ({error})") from None
            table.resume(earlier, path)
        if os.path.isfile(self.journal):  # noqa: PTH113
            for text, label in read_answers(self.journal, table, None).items():
                table.give_answer(text, label)

    def check(self) -> None:
        """Find out before any call is paid for, or any question asked, that the file could not be written."""
        check_writable(self.path)
        self._table.encoded(self.path)

    def save(self, sample: RandomSample) -> None:
        sample.record_chances()
        original = self.path.with_stem(f"{self.path.stem}.original")
        if self._in_place and self.path.suffix.lower() == ".xlsx" and not original.exists():
            write_whole(original, read_bytes(self.path, max_bytes=MAX_BYTES))
            self._table.notices.append(
                f"Only the rows' values were written back. {original} is the workbook as it was."
            )
        write_whole(self.path.resolve(), self._table.encoded(self.path))
        self.journal.unlink(missing_ok=True)
