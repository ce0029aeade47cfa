"""Read CSV, TSV and xlsx: grids of cells, in which the header has to be found."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ise_dspy.data.tables import (
    FORMULA,
    MAX_BYTES,
    MAX_ROWS,
    Layout,
    Line,
    Table,
    check_row_count,
    column_key,
    is_blank,
    listed,
    split_named,
)
from ise_dspy.data.workbooks import Grid, read_sheets
from ise_dspy.errors import InputError
from ise_dspy.files import read_bytes

HEADER_WITHIN = 50
ENCODINGS = ["utf_8", "utf_16", "gb18030"]  # The last includes GBK.


def read_delimited(path: Path, wanted: Sequence[str]) -> list[Table]:
    """The delimiter is the one under which the `wanted` columns appear."""
    text = _decoded(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    top = text[:100_000]
    delimiters = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    delimiter = max(delimiters, key=lambda mark: _header(list(islice(_cells(top, mark), HEADER_WITHIN)), wanted)[0])
    grid: list[list[str]] = []
    try:
        grid.extend(islice(_cells(text, delimiter, strict=True), MAX_ROWS + 2))
    except csv.Error:
        if delimiter != "\t":
            fix = 'Put the whole cell in quotes, and write each quote inside it as "".'
            raise InputError(f"{path}, row {len(grid) + 1}: a quoted cell does not end properly. {fix}") from None
        # Spreadsheets quote a TSV's cells, but plain TSV has no quoting: there a quote is part of the text.
        grid = list(islice(_cells(text, delimiter, quoting=csv.QUOTE_NONE), MAX_ROWS + 2))
    start = _header(grid, wanted)[1]
    if grid and "label_format" in map(column_key, grid[start]):  # `ise label` wrote it, and guarded its formulas.
        grid = [[cell.removeprefix("'") if FORMULA.match(cell) else cell for cell in row] for row in grid]
    return [replace(_table(str(path), grid, wanted, delimited=True), layout=Layout(grid[:start], delimiter))]


def read_workbook(path: Path, wanted: Sequence[str]) -> list[Table]:
    """The sheet that has the `wanted` columns, or several if they are named for splits."""
    grids = {title: sheet.filled(_header(sheet.grid, wanted)[1]) for title, sheet in read_sheets(path).items()}
    found = {title: _header(grid, wanted)[0][0] for title, grid in grids.items()}
    titles = [title for title in grids if found[title] == max(found.values())]
    if not titles:
        return [Table(str(path), [])]
    if len(titles) == 1 or not any(found.values()):
        return [_table(f"{path}, sheet {titles[0]!r}", grids[titles[0]], wanted)]
    if not all(map(split_named, titles)):
        fix = "Keep one, or name them train, validation and test."
        raise InputError(f"{path} has rows on several sheets: {listed(titles)}. {fix}")
    return [_table(f"{path}, sheet {title!r}", grids[title], wanted, split_named(title)) for title in titles]


def _cells(text: str, delimiter: str, **dialect: Any) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, **dialect)


def _decoded(path: Path) -> str:
    """Judged strictly and on a long stretch, so that a file in another encoding is refused and not taken for GBK."""
    from charset_normalizer import from_bytes

    content = read_bytes(path, max_bytes=MAX_BYTES)
    text = from_bytes(
        content, steps=1, chunk_size=100_000, threshold=0.03, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None:
        raise InputError(f"{path}: the file is not UTF-8, UTF-16 or GBK. Save it again as UTF-8.")
    return str(text)


def _header(grid: Grid, wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the likeliest header fits (wanted names, then width), and its index. Rows above it are a title."""
    keys = set(map(column_key, wanted))
    best = ((0, 0), 0)
    for index, row in enumerate(grid[:HEADER_WITHIN]):
        names = {column_key(cell) for cell in row if not is_blank(cell)}
        fit = (len(names & keys), len(names))
        # Width alone never displaces a header, or a row with a stray delimiter would.
        if fit[0] > best[0][0] or (not best[0][0] and best[0][1] < min(fit[1], 2)):
            best = (fit, index)
    return best


def _table(name: str, grid: Grid, wanted: Sequence[str], split: str | None = None, *, delimited: bool = False) -> Table:
    check_row_count(name, len(grid) - 1)
    start = _header(grid, wanted)[1]
    header = grid[start] if grid else []
    named = [  # A column with values but no name, such as pandas' index, is kept for `ise label` to write back.
        (index, f"column {index + 1}" if is_blank(cell) else cell)
        for index, cell in enumerate(header)
        if not is_blank(cell) or any(not is_blank(row[index]) for row in grid[start + 1 :] if index < len(row))
    ]
    lines = []
    for number, row in enumerate(grid[start + 1 :], start + 2):
        if row == header or all(map(is_blank, row)):  # A header comes again where files were joined.
            continue
        line = Line.of(f"{name}, row {number}", ((cell, row[i] if i < len(row) else None) for i, cell in named))
        if delimited and not all(map(is_blank, row[len(header) :])):
            raise line.error("it has more cells than the header. Put quotes around text that holds the delimiter.")
        lines.append(line)
    return Table(name, lines, split)
