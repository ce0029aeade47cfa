"""Read data that is in Arrow's formats: Parquet, a `datasets.Dataset`, a `save_to_disk` folder or the Hub."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ise_dspy.data.tables import Table, check_row_count, check_size, table_of
from ise_dspy.errors import InputError

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict, Features


def read_parquet(path: Path, wanted: Sequence[str]) -> list[Table]:
    import pyarrow
    import pyarrow.parquet
    from datasets import Features

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            metadata = file.metadata
            check_row_count(str(path), metadata.num_rows)
            check_size(str(path), sum(metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)))
            rows = file.read().to_pylist()
            has_features = b"huggingface" in (file.schema_arrow.metadata or {})
            features = Features.from_arrow_schema(file.schema_arrow) if has_features else {}
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet ({_cause(error)}). Write it again.") from None
    return [table_of(str(path), _with_class_names(rows, features))]


def read_dataset(name: str, dataset: Dataset, split: str | None = None) -> Table:
    check_row_count(name, len(dataset))
    return table_of(name, _with_class_names(dataset.to_list(), dataset.features), split)


def is_saved(folder: Path) -> bool:
    is_dataset = (folder / "state.json").is_file() and any(folder.glob("*.arrow"))
    return is_dataset or (folder / "dataset_dict.json").is_file()


def open_saved(folder: Path) -> Dataset | DatasetDict:
    import datasets

    try:
        with _quiet():
            return datasets.load_from_disk(str(folder.resolve()))
    except Exception as error:  # The library has no error type of its own for a damaged folder.
        raise InputError(f"{folder} cannot be read ({_cause(error)}). Write it again with save_to_disk.") from None


def open_hub(address: str) -> DatasetDict:
    """`address` is OWNER/NAME, or OWNER/NAME:CONFIG."""
    import datasets

    repository, _, config = address.partition(":")
    if repository.count("/") != 1 or not all(repository.split("/")):
        raise InputError(f"Cannot load {'hf:' + address!r}. Write it as hf:OWNER/NAME.")
    try:
        with _quiet(), tempfile.TemporaryDirectory() as scratch:
            return datasets.load_dataset(repository, config or None, cache_dir=scratch, keep_in_memory=True)
    except Exception as error:  # The network, the Hub and each file format fail in their own ways.
        fix = "Check the name and the connection; for private data, set HF_TOKEN."
        raise InputError(f"Cannot load hf:{address} ({_cause(error)}). {fix}") from None


def _with_class_names(rows: list[dict[str, Any]], features: Features) -> list[dict[str, Any]]:
    """Replace a ClassLabel's numbers by its names, since 0 may well stand for ACT."""
    from datasets import ClassLabel

    for column, feature in features.items():
        if isinstance(feature, ClassLabel):
            names = dict(enumerate(feature.names))
            for row in rows:
                row[column] = names.get(row[column])
    return rows


@contextmanager
def _quiet() -> Iterator[None]:
    import datasets
    from huggingface_hub import utils as hub

    shown = [library for library in (datasets.utils, hub) if not library.are_progress_bars_disabled()]
    for library in shown:
        library.disable_progress_bars()
    try:
        yield
    finally:
        for library in shown:
            library.enable_progress_bars()


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
