"""Turn whatever was given as the data into tables."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ise_dspy.data import arrow
from ise_dspy.data.benchmarks import BENCHMARKS, read_benchmark
from ise_dspy.data.cells import text_in
from ise_dspy.data.facts import Facts
from ise_dspy.data.feedback import is_log, read_log
from ise_dspy.data.formats import data_files, read_file
from ise_dspy.data.objects import is_instance, object_table, recorded_facts
from ise_dspy.data.rows import SPLITS
from ise_dspy.data.tables import SPLIT_NAMES, Line, Table, check_row_count, listed, quoted, split_named
from ise_dspy.errors import InputError
from ise_dspy.files import bundled

_SYNTHETIC = "{} is model-written and model-labelled."
_NOT_PIDB = _SYNTHETIC + " It is not PIDB, and its scores do not compare with the published ones."
BUNDLED = {"everyday": _SYNTHETIC, "pidb-synth": _NOT_PIDB, "pidb-synth-zh": _NOT_PIDB}


@dataclass(frozen=True)
class Source:
    """`prepared` tables came from `load_dataset`, so their columns and labels have been mapped already."""

    tables: list[Table]
    facts: Facts
    prepared: bool = False
    is_log: bool = False

    @property
    def lines(self) -> list[Line]:
        return [line for table in self.tables for line in table.lines]

    @property
    def splits(self) -> dict[Line, str | None]:
        """The split that each line's table is named for, if any."""
        return {line: table.split for table in self.tables for line in table.lines}

    def ids(self, after: int = 0) -> dict[Line, str]:
        """Each line's own id, or else its position, counted from `after`. A repeated id becomes `id#2`."""
        positions, repeats, lines = Counter[str | None](), Counter[str](), dict[str, Line]()
        # Test rows come last, so that they have no effect on the other rows' ids.
        for line, split in sorted(self.splits.items(), key=lambda item: SPLITS.index(item[1] or "train")):
            positions[split] += 1
            name = stem = text_in(line, "id") or f"{split or ''}-{after + positions[split]}".lstrip("-")
            while name in lines:
                repeats[stem] += 1
                name = f"{stem}#{repeats[stem] + 1}"
            lines[name] = line
        return {line: name for name, line in lines.items()}


def each_source(data: Any) -> list[Any]:
    """The sources in `data`, without repeats. A list is one source of rows, unless each item is itself a source."""

    def is_source(one: Any) -> bool:
        if isinstance(one, Mapping):
            return bool(one) and all(key in SPLIT_NAMES for key in one)
        is_frame = is_instance(one, "datasets", "Dataset") or is_instance(one, "pandas", "DataFrame")
        return is_frame or isinstance(one, str | os.PathLike | list)

    if not (isinstance(data, list | tuple) and data and all(map(is_source, data))):
        return [data]
    return list({os.fspath(one) if isinstance(one, str | os.PathLike) else id(one): one for one in data}.values())


def joined(sources: Sequence[Source]) -> Source:
    facts = replace(
        sources[0].facts,
        name=" + ".join(source.facts.name for source in sources),
        record_fields=next(filter(None, (source.facts.record_fields for source in sources)), ()),
    ).with_notes(*(note for source in sources for note in source.facts.notes))
    tables = [table for source in sources for table in source.tables]
    return Source(tables, facts, any(source.prepared for source in sources))


def open_source(source: Any, wanted: Sequence[str], *, to_label: bool = False) -> Source:
    """One source, or a list of them. A decision log gives its rated decisions, or all of them if `to_label`."""
    if (several := each_source(source))[0] is not source:
        return joined([open_source(one, wanted, to_label=to_label) for one in several])
    if not isinstance(source, str | os.PathLike):
        return _in_memory(source, "data")
    name = os.fspath(source)
    return Source(*read_log(name, unrated=to_label), is_log=True) if is_log(name) else _named(name, wanted)


def _named(source: str, wanted: Sequence[str]) -> Source:
    kind, _, rest = source.partition(":")
    if source in BUNDLED:
        return _on_disk(bundled("datasets") / source, wanted)
    if kind in BENCHMARKS:
        return Source(*read_benchmark(kind, Path(rest).expanduser() if rest else None))
    if kind == "hf" and rest:
        return _in_memory(arrow.open_hub(rest), source)
    try:
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on Excel's "~$name.xlsx")
        if source and path.exists():
            return _on_disk(path, wanted)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or source}: {error.strerror}. Check the path.") from None
    names = ", ".join([*BUNDLED, *BENCHMARKS])
    raise InputError(f"Cannot find the data {source!r}. Give a file, a folder, hf:OWNER/NAME or one of: {names}.")


def _is_bundled(folder: Path) -> bool:
    """A copy of a bundled set keeps its card. A user's own folder may well be called `everyday`."""
    return folder.name in BUNDLED and (folder.name != "everyday" or (folder / "README.md").is_file())


def _on_disk(path: Path, wanted: Sequence[str]) -> Source:
    whole = path.resolve()
    folder = whole if path.is_dir() else whole.parent
    name = whole.name.encode("utf-8", "replace").decode()
    facts = Facts(name, notes=(BUNDLED[folder.name].format(folder.name),) if _is_bundled(folder) else ())
    if not path.is_dir():
        return Source(read_file(path, wanted), facts)
    if arrow.is_saved(path):
        return _in_memory(arrow.open_saved(path), name)
    for kind, benchmark in BENCHMARKS.items():
        if all((path / file).is_file() for file in benchmark.files):
            return Source(*read_benchmark(kind, path))
    return _folder(path, wanted, facts)


def _folder(folder: Path, wanted: Sequence[str], facts: Facts) -> Source:
    files = data_files(folder)
    splits = {file: split_named(str(file.relative_to(folder))) for file in files}
    named = {file: split for file, split in splits.items() if split}
    if not named and len(files) == 1:
        return Source(read_file(files[0], wanted), facts)
    others = [file.name for file in files if file not in named]
    if not named:
        raise InputError(f"{folder} holds {listed(others)}. Give one file, or name them train, validation and test.")
    tables, firsts = [], dict[str, Path]()
    for file, split in named.items():
        if (first := firsts.setdefault(split, file)).suffix != file.suffix:
            raise InputError(f"{folder} has the {split} split twice: {listed([first.name, file.name])}. Keep one.")
        tables += [replace(table, split=table.split or split) for table in read_file(file, wanted)]
        check_row_count(str(folder), sum(len(table.lines) for table in tables))
    return Source(tables, facts.with_notes(*_left_out(others)))


def _in_memory(source: Any, name: str) -> Source:
    recorded = recorded_facts(source)
    facts = recorded or Facts(name)
    if not isinstance(source, Mapping):
        return Source([object_table(name, source, None)], facts, bool(recorded))
    splits = {key: split_named(str(key)) for key in source}
    if not any(splits.values()):
        raise InputError(f"The splits of {name} are {listed(source) or 'empty'}. Name them train, validation and test.")
    tables = [object_table(f"{name}[{quoted(key)}]", source[key], split) for key, split in splits.items() if split]
    return Source(tables, facts.with_notes(*_left_out([key for key in source if not splits[key]])), bool(recorded))


def _left_out(names: Sequence[Any]) -> list[str]:
    return [f"Not read, since the name gives no split: {listed(names)}."] if names else []
