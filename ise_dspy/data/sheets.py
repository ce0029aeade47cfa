"""Read CSV, TSV and xlsx: grids of cells, in which the header has to be found."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from ise_dspy.data.tables import (
    MAX_BYTES,
    MAX_ROWS,
    Line,
    Table,
    check_row_count,
    check_size,
    column_key,
    is_blank,
    listed,
    split_named,
)
from ise_dspy.errors import InputError
from ise_dspy.files import read_text

Grid = Sequence[Sequence[Any]]

HEADER_WITHIN = 50


def read_delimited(path: Path, wanted: Sequence[str]) -> list[Table]:
    """The delimiter is the one under which the `wanted` columns appear."""
    text = read_text(path, max_bytes=MAX_BYTES)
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
    return [_table(str(path), grid, wanted, delimited=True)]


def read_workbook(path: Path, wanted: Sequence[str]) -> list[Table]:
    """The sheet that has the `wanted` columns, or several if they are named for splits."""
    grids = _grids(path)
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
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, **dialect)


def _grids(path: Path) -> dict[str, Grid]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    grids: dict[str, Grid] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(str(path), sum(member.file_size for member in archive.infolist()))
        # openpyxl warns of styles and extensions that it skips, none of which holds a value.
        with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some writers record too small a range, which would cut rows off.
                rows = islice(sheet.iter_rows(values_only=True), MAX_ROWS + 2)
                grids[sheet.title] = [[unescape(c) if isinstance(c, str) else c for c in row] for row in rows]
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in the zip, XML or cell layer, each in its own way.
        fix = "Save it again as .xlsx, without a password."
        raise InputError(f"{path} cannot be read as a workbook ({type(error).__name__}). {fix}") from None
    return grids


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
    named = [(index, cell) for index, cell in enumerate(header) if not is_blank(cell)]
    lines = []
    for number, row in enumerate(grid[start + 1 :], start + 2):
        if row == header or all(map(is_blank, row)):  # A header comes again where files were joined.
            continue
        line = Line.of(f"{name}, row {number}", ((cell, row[i] if i < len(row) else None) for i, cell in named))
        if delimited and not all(map(is_blank, row[len(header) :])):
            raise line.error("it has more cells than the header. Put quotes around text that holds the delimiter.")
        lines.append(line)
    return Table(name, lines, split)
