"""A sweep's folder. A cell's files never change once `cell.json`, which is written last, says that they are whole."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from ise_dspy.errors import InputError, first_problem
from ise_dspy.evaluation.evaluate import write_predictions
from ise_dspy.evaluation.outcomes import Outcome
from ise_dspy.evaluation.progress import Progress
from ise_dspy.files import check_writable, read_text, write_whole
from ise_dspy.optimise.result import Stored
from ise_dspy.programs import file as program_file
from ise_dspy.sweeps.cell import Attempt, Summary
from ise_dspy.sweeps.recipe import Comparison
from ise_dspy.upgrade import Kind, upgrade

MAX_BYTES = 4_000_000_000
PREDICTIONS = {"compiled": "predictions.jsonl", "untuned": "untuned.jsonl", "tfidf": "tfidf.jsonl"}
TABLE = "results.csv"
REPORT = "report.html"
_FOLD_PROGRAM = "program-fold-{}.json"
_MEND = "Delete it and repeat the sweep, which makes it again."
Document = TypeVar("Document", bound=BaseModel)


class Entry(BaseModel):
    name: str
    model: str
    variant: str
    optimiser: str
    seed: int
    screen: bool = False
    calls_model: bool = True
    status: Literal["pending", "done", "failed"] = "pending"
    error: str | None = None
    folder: Annotated[str, Field(pattern=r"^cells/[\w-]+$")]

    @property
    def predictions(self) -> dict[str, str]:
        """Its files of verdicts, by method."""
        return {name: file for name, file in PREDICTIONS.items() if self.calls_model or name != "untuned"}


class Manifest(BaseModel):
    """`sweep.json`: the latest sweep's cells. It holds no endpoint and no key."""

    format_version: Literal[1] = 1
    name: str
    data: str
    notices: list[str]
    folds: int
    comparisons: list[Comparison]
    cells: list[Entry]


class _StoredProgram(BaseModel):
    """All that a report needs of a program file, and it stays readable when the variant's logic has moved on."""

    results: Stored


@dataclass(frozen=True)
class Folder:
    path: Path

    @contextmanager
    def locked(self, progress: Progress) -> Iterator[None]:
        """One sweep at a time. The system frees the lock of a process that is killed."""
        check_writable(self.path / "sweep.json")
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress.note(f"Another sweep is using {self.path}. Waiting for it to end.")
            lock.acquire()
        try:
            if (self.path / "sweep.json").exists():
                self.manifest()
            elif taken := [name for name in (TABLE, REPORT) if (self.path / name).exists()]:
                raise InputError(f"{self.path} holds a {taken[0]} but no sweep.json. Choose another --out, or move it.")
            yield
        finally:
            lock.release()

    def manifest(self) -> Manifest:
        if not (self.path / "sweep.json").is_file():
            raise InputError(f"{self.path} is not a sweep's folder: it has no sweep.json. `ise sweep` writes one.")
        return _read(self.path / "sweep.json", Manifest, "sweep")

    def write_manifest(self, manifest: Manifest) -> None:
        _write(self.path / "sweep.json", manifest)

    def has(self, entry: Entry, folds: int) -> bool:
        names = ("cell.json", *entry.predictions.values(), *_programs(folds))
        return all((self.path / entry.folder / name).is_file() for name in names)

    def store(self, entry: Entry, attempt: Attempt) -> None:
        assert attempt.summary is not None
        place = self.path / entry.folder
        for file, program in zip(_programs(len(attempt.programs)), attempt.programs, strict=True):
            program.write(place / file)
        for name, file in entry.predictions.items():
            write_predictions(place / file, attempt.test[name])
        _write(place / "cell.json", attempt.summary)

    def summary(self, entry: Entry) -> Summary:
        return _read(self.path / entry.folder / "cell.json", Summary)

    def program(self, entry: Entry) -> Path:
        return self.path / entry.folder / _programs(0)[0]

    def results(self, entry: Entry) -> list[Stored]:
        """Of its program, or of each fold's."""
        paths = (self.path / entry.folder / name for name in _programs(len(self.summary(entry).thresholds)))
        return [_read(path, _StoredProgram, "program").results for path in paths]

    def outcomes(self, entry: Entry, name: str = "compiled", *, traces: bool = True) -> list[Outcome]:
        path = self.path / entry.folder / PREDICTIONS[name]
        lines = read_text(path, max_bytes=MAX_BYTES).rstrip("\n").split("\n")
        try:
            return [Outcome.from_json(json.loads(line) | ({} if traces else {"trace": ()})) for line in lines]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError(f"{path} is damaged. {_MEND}") from None


def _programs(folds: int) -> list[str]:
    return [_FOLD_PROGRAM.format(fold + 1) for fold in range(folds)] if folds > 1 else ["program.json"]


def _read(path: Path, model: type[Document], kind: Kind | None = None) -> Document:
    try:
        document = json.loads(read_text(path, max_bytes=MAX_BYTES))
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not a whole JSON document. {_MEND}") from None
    try:
        return model.model_validate(upgrade(kind, document, path) if kind else document)
    except ValidationError as error:
        raise InputError(f"{path} is damaged ({first_problem(error)}). {_MEND}") from None


def _write(path: Path, document: BaseModel) -> None:
    write_whole(path, program_file.readable(document.model_dump(mode="json")) + "\n")
