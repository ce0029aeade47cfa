"""Read one source or several as one set of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ise_dspy.data.facts import Facts
from ise_dspy.data.feedback import outside_exploration, unexplored_decisions
from ise_dspy.data.labelled import Placed, read_rows
from ise_dspy.data.options import DataOptions
from ise_dspy.data.provenance import choose_test
from ise_dspy.data.rows import BySplit, Row
from ise_dspy.data.scenarios import with_record_fields
from ise_dspy.data.sources import Source, each_source, joined, open_source
from ise_dspy.deliberators.records import fingerprint


@dataclass(frozen=True)
class Corpus:
    """Rows in the sources' order, with unique ids. `given` holds the splits that the sources or their labels decide.

    The `fixed` splits must stay as they are, since the user gave them or they are a random sample.
    `prepared` rows came from `load_dataset`, and are weighted already.
    """

    rows: list[Row]
    given: BySplit
    fixed: set[str]
    facts: Facts
    prepared: bool = False


def read_corpus(data: Any, options: DataOptions, record_fields: tuple[str, ...] = ()) -> Corpus:
    sources = [open_source(one, (*options.scenario_column, options.label_column)) for one in each_source(data)]
    whole = joined(sources)
    facts, placed, unexplored = whole.facts, list[Placed](), outside_exploration(whole.lines)
    if unexplored:
        facts = facts.with_notes(f"{len(unexplored):,} ACTs were rated while no miss could be seen, and are left out.")
    elif decisions := unexplored_decisions(whole.lines):
        facts = replace(facts, unexplored=True, only_acts=decisions == {"ACT"})
    own = [_options_for(source, whole, options) for source in sources]
    facts = with_record_fields(
        facts, [(source.lines, one.scenario_column) for source, one in zip(sources, own, strict=True)], record_fields
    )
    for number, source in enumerate(sources):
        read, facts = read_rows(source, own[number], facts, unexplored, sum(len(one.lines) for one in sources[:number]))
        placed += read

    merged = _merged(placed)
    if repeats := len(placed) - len(merged):
        facts = facts.with_notes(f"{repeats:,} rows have the id and text of another source's, and count once.")
    rows, given = [row for row, _ in merged], BySplit()
    for row, split in merged:
        if split:
            given.setdefault(split, []).append(row)
    fixed = set(given)
    if len(sources) > 1 or not whole.prepared:
        given, facts = choose_test(rows, given, facts, options.split_seed)
    if "test" in given and "validation" not in given:
        fixed.add("test")
    return Corpus(rows, given, fixed, facts, whole.prepared)


def _options_for(source: Source, whole: Source, options: DataOptions) -> DataOptions:
    """The options for one source. One whose column it lacks is dropped, if another source has that column.

    It is also dropped for a `prepared` source, to which `load_dataset` has applied it already.
    """

    def applies(*columns: str | None) -> bool:
        here, anywhere = (
            all(name and any(line.has(name) for line in one.lines) for name in columns) for one in (source, whole)
        )
        return here or not (source.prepared or anywhere)

    own: dict[str, Any] = {"skip_unlabelled": options.skip_unlabelled}
    if applies(options.group_column):
        own["group_column"] = options.group_column
    if source.is_log and len(source.tables) < len(whole.tables):  # The options name the other sources' columns.
        return DataOptions.of(own | {"time_column": options.time_column and "time"})
    if applies(*options.scenario_column):
        own["scenario_column"] = options.scenario_column
    if applies(options.label_column):
        own |= {"label_column": options.label_column, "act_label": None if source.prepared else options.act_label}
    if applies(options.time_column) or not source.prepared:
        own["time_column"] = options.time_column
    return DataOptions.of(own)


def _merged(placed: Iterable[Placed]) -> list[Placed]:
    """Two sources may hold one row, as a log and its label file do. Its most trusted label stays, or else the later."""
    merged: dict[str, Placed] = {}
    for row, split in placed:
        name, count = row.id, 1
        while name in merged and fingerprint(merged[name][0].scenario) != fingerprint(row.scenario):
            count += 1
            name = f"{row.id}#{count}"
        renamed = row if name == row.id else replace(row, id=name, group="" if row.group == row.id else row.group)
        earlier, earlier_split = merged.get(name, (renamed, split))
        merged[name] = max(renamed, earlier, key=_trust), earlier_split or split
    return list(merged.values())


def _trust(row: Row) -> tuple[bool, bool, bool]:
    return row.label_source != "model", row.label_source != "feedback", row.chance is not None
