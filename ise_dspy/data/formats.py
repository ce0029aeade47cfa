"""Read a file by its format, and find the data files of a folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from ise_dspy.data.arrow import read_parquet
from ise_dspy.data.documents import read_json
from ise_dspy.data.sheets import read_delimited, read_workbook
from ise_dspy.data.tables import SPLIT_NAMES, Table
from ise_dspy.errors import InputError

READERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".parquet": read_parquet,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
}
FORMATS = "CSV, TSV, JSON, JSONL, Parquet or xlsx"


def read_file(path: Path, wanted: Sequence[str]) -> list[Table]:
    """A file's tables. The `wanted` column names show where its rows begin."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
        raise InputError(f"Cannot read {path}: it is missing, or not a file. Check the path.")
    # Excel's "Text (Tab delimited)" is a .txt, but a folder's notes.txt is no data file.
    reader = (READERS | {".txt": read_delimited}).get(path.suffix.lower())
    if reader is None:
        raise InputError(f"Cannot tell the format of {path} from its name. Save it as {FORMATS}.")
    return reader(path, wanted)


def data_files(folder: Path) -> list[Path]:
    """The data files in a folder, and in those subfolders where Hugging Face data sets keep theirs."""
    inner = [path for path in folder.iterdir() if path.name.lower() in ("data", *SPLIT_NAMES) and path.is_dir()]
    files = sorted(
        path
        for parent in (folder, *inner)
        for path in parent.iterdir()
        if path.suffix.lower() in READERS and not path.name.startswith((".", "~$")) and path.is_file()
    )
    if not files:
        raise InputError(f"{folder} holds no {FORMATS} file. Check the path.")
    return files
