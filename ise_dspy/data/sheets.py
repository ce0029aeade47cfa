"""Read CSV, TSV and xlsx. Each is a grid of cells, in which the header has to be found."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from ise_dspy.data import tables
from ise_dspy.data.tables import MAX_BYTES, MAX_ROWS, Layout, Line, Table, column_key, is_blank, listed, split_named
from ise_dspy.errors import InputError
from ise_dspy.files import read_bytes

Grid = Sequence[Sequence[Any]]

HEADER_WITHIN = 50
ENCODINGS = ["utf_8", "utf_16", "gb18030"]  # The last includes GBK.
# Writers of xlsx escape only these. Any other such text, as in shot_1920_x1080_.png, is the user's own.
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)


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
    if grid and "label_format" in map(column_key, grid[start]):  # `ise label` wrote it, and escaped its formulas.
        grid = [[cell.removeprefix("'") if tables.FORMULA.match(cell) else cell for cell in row] for row in grid]
    return [replace(_table(str(path), grid, wanted, delimited=True), layout=Layout(grid[:start], delimiter))]


def read_workbook(path: Path, wanted: Sequence[str]) -> list[Table]:
    """The sheet that has the `wanted` columns, or several if they are named for splits."""
    try:
        grids = dict(_sheet_grids(path, wanted))
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in the zip, XML or cell layer, each in its own way.
        fix = "Save it again as .xlsx, without a password."
        raise InputError(f"{path} cannot be read as a workbook ({type(error).__name__}). {fix}") from None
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
    """The detection is strict and reads a long sample, so that another encoding is refused and not taken for GBK."""
    from charset_normalizer import from_bytes

    content = read_bytes(path, max_bytes=MAX_BYTES)
    text = from_bytes(
        content, steps=1, chunk_size=100_000, threshold=0.03, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None:
        raise InputError(f"{path}: the file is not UTF-8, UTF-16 or GBK. Save it again as UTF-8.")
    return str(text)


def _header(grid: Grid, wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """The likeliest header's score and index. The score is its count of `wanted` names, and then of all its names."""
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
    tables.check_row_count(name, len(grid) - 1)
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


def _sheet_grids(path: Path, wanted: Sequence[str]) -> Iterator[tuple[str, Grid]]:
    from openpyxl import load_workbook

    # openpyxl warns of styles and extensions that it skips, none of which holds a value.
    with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
        tables.check_size(str(path), sum(member.file_size for member in archive.infolist()))
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some writers record too small a range, which would cut rows off.
                grid = [[*map(_unescaped, row)] for row in islice(sheet.iter_rows(values_only=True), MAX_ROWS + 2)]
                with archive.open(sheet._worksheet_path) as source:
                    merged = list(_merged_ranges(source))
                yield sheet.title, _unmerged(grid, merged, _header(grid, wanted)[1]) if merged and grid else grid


def _unescaped(cell: Any) -> Any:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), cell) if isinstance(cell, str) else cell


def _merged_ranges(sheet: IO[bytes]) -> Iterator[tuple[int, int, int, int]]:
    """Each range's left, top, right and bottom, from 1. openpyxl omits them unless it loads every cell as an object."""
    from openpyxl.utils import range_boundaries

    for _, element in iterparse(sheet):
        if element.tag.endswith("}mergeCell") and None not in (bounds := range_boundaries(element.get("ref"))):
            yield bounds
        element.clear()


def _unmerged(grid: Grid, merged: list[tuple[int, int, int, int]], header: int) -> Grid:
    """Copy each merged range's value into all its cells, below the row whose index is `header`."""
    width = len(grid[header])
    # An empty row stays empty: it is only the lower half of a row whose cells are all merged downwards.
    rows = [[] if all(map(is_blank, row)) else [*row, *[None] * (width - len(row))] for row in grid]
    filled_to = [0] * width  # No cell is filled twice, so a damaged file's overlapping ranges take no longer.
    for left, top, right, bottom in sorted(merged, key=lambda bounds: bounds[1]):
        if header + 1 < top <= len(rows) and left <= len(rows[top - 1]):
            for column in range(left - 1, min(right, width)):
                for row in filter(None, rows[max(top - 1, filled_to[column]) : bottom]):
                    row[column] = rows[top - 1][left - 1]
                filled_to[column] = max(filled_to[column], bottom)
    return [*grid[: header + 1], *rows[header + 1 :]]
