"""Go on from the label file of an earlier run, which is about to be replaced."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from pathlib import Path

from ise_dspy.data.tables import column_key, listed
from ise_dspy.errors import InputError
from ise_dspy.labelling.entries import Entry
from ise_dspy.labelling.table import LabelTable


def resume(table: LabelTable, earlier: LabelTable, path: Path) -> bool:
    """Take over its labels, and the cells that the events lack. True if the events replace any of its other cells."""
    columns = {column_key(name) for entry in table.rows for name in entry.cells}
    pairs = _pairs(table, earlier, columns)
    paired = set(pairs.values())
    gone = (old for old in earlier.rows if old not in paired)
    if lost := [old.id for old in gone if old.by_people or old.comparable().keys() - columns]:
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
        filled, names = entry.comparable(), {column_key(name): name for name in entry.cells}
        replaced |= any(filled.get(key, text) != text for key, text in old.comparable().items())
        lacking = ((column_key(name), name, value) for name, value in old.cells.items())
        entry.cells |= {names.get(key, name): value for key, name, value in lacking if key not in filled}
    if differing:
        table.notices.append(f"People's labels in {path} were kept, though the events differ: {listed(differing)}.")
    return replaced


def _pairs(table: LabelTable, earlier: LabelTable, columns: set[str]) -> dict[Entry, Entry]:
    """Each row with its earlier one. Copies of a text are told apart by their other cells, or else by order."""
    shared = columns & {column_key(name) for old in earlier.rows for name in old.cells}

    def exactly(entry: Entry) -> Hashable:
        return entry.text, frozenset(cell for cell in entry.comparable().items() if cell[0] in shared)

    pairs: dict[Entry, Entry] = {}
    keys: list[Callable[[Entry], Hashable]] = [exactly, lambda entry: entry.text]
    for key in keys:
        waiting, paired = defaultdict[Hashable, deque[Entry]](deque), set(pairs.values())
        for old in earlier.rows:
            if old not in paired:
                waiting[key(old)].append(old)
        for entry in table.rows:
            if entry not in pairs and (olds := waiting.get(key(entry))):
                pairs[entry] = olds.popleft()
    return pairs
