"""Read an xlsx workbook's sheets as grids of values, with the ranges that are merged in each."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from ise_dspy.data.tables import MAX_ROWS, check_size, is_blank
from ise_dspy.errors import InputError

Grid = Sequence[Sequence[Any]]

# Writers escape only these. Any other such text, as in shot_1920_x1080_.png, is the user's own.
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """A `merged` range is its left, top, right and bottom, counted from 1."""

    grid: Grid
    merged: list[tuple[int, int, int, int]]

    def filled(self, header: int) -> Grid:
        """The grid with a merged range's value in each of its cells below the row of index `header`."""
        if not self.merged:
            return self.grid
        width = len(self.grid[header]) if self.grid else 0
        # An empty row stays empty: it is only the lower half of a row whose cells are all merged downwards.
        rows = [[] if all(map(is_blank, row)) else [*row, *[None] * (width - len(row))] for row in self.grid]
        reached = [0] * width  # Ranges that overlap, as only a damaged file's do, cost no more than the grid.
        for left, top, right, bottom in sorted(self.merged, key=lambda bounds: bounds[1]):
            if header + 1 < top <= len(rows) and left <= len(rows[top - 1]):
                for column in range(left - 1, min(right, width)):
                    for row in filter(None, rows[max(top - 1, reached[column]) : bottom]):
                        row[column] = rows[top - 1][left - 1]
                    reached[column] = max(reached[column], bottom)
        return [*self.grid[: header + 1], *rows[header + 1 :]]


def read_sheets(path: Path) -> dict[str, Sheet]:
    from openpyxl import load_workbook

    sheets = {}
    try:
        # openpyxl warns of styles and extensions that it skips, none of which holds a value.
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            check_size(str(path), sum(member.file_size for member in archive.infolist()))
            with closing(load_workbook(path, True, data_only=True)) as book:
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # Some writers record too small a range, which would cut rows off.
                    rows = islice(sheet.iter_rows(values_only=True), MAX_ROWS + 2)
                    grid = [[_unescaped(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
                    with archive.open(sheet._worksheet_path) as source:
                        sheets[sheet.title] = Sheet(grid, list(_merged_ranges(source)))
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in the zip, XML or cell layer, each in its own way.
        fix = "Save it again as .xlsx, without a password."
        raise InputError(f"{path} cannot be read as a workbook ({type(error).__name__}). {fix}") from None
    return sheets


def _merged_ranges(sheet: IO[bytes]) -> Iterator[tuple[int, int, int, int]]:
    """openpyxl reports them only if it holds every cell as an object, those of a whole merged column included."""
    from openpyxl.utils import range_boundaries

    for _, element in iterparse(sheet):
        if element.tag.endswith("}mergeCell") and None not in (bounds := range_boundaries(element.get("ref"))):
            yield bounds
        element.clear()


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
