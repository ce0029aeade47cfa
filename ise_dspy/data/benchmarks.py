"""The public benchmarks: where they come from, whom to credit, and how their rows become ours."""

import hashlib
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any

from ise_dspy.data.facts import Facts
from ise_dspy.data.formats import read_file
from ise_dspy.data.tables import Line, Table
from ise_dspy.deliberators.records import fingerprint
from ise_dspy.errors import IseError
from ise_dspy.files import home, write_whole

BASE_URL = "https://raw.githubusercontent.com"
MAX_DOWNLOAD_BYTES = 20_000_000


@dataclass(frozen=True)
class Benchmark:
    """`files` maps the training file, then the test file, to its SHA-256. `address` is OWNER/NAME/COMMIT/FOLDER."""

    credit: str
    address: str
    files: dict[str, str]
    fields: tuple[str, ...]
    convert: Callable[[Line], dict[str, Any]]


def read_benchmark(name: str, folder: Path | None) -> tuple[list[Table], Facts]:
    """From the user's own `folder`, as it is, or else from checksummed downloads."""
    benchmark = BENCHMARKS[name]
    paths = [folder / file if folder else _downloaded(name, file) for file in benchmark.files]
    train, test = (_lines(path, name) for path in paths)
    tested = {line.get("group") for line in test} - {None}
    kept = [line for line in train if line.get("group") not in tested]
    notices = [f"{benchmark.credit}: {len(kept):,} development rows and {len(test):,} test rows."]
    if len(kept) < len(train):
        dropped = {line.get("group") for line in train} & tested
        notices.append(
            f"{len(dropped):,} event histories of the test file also occur in the training file. Their "
            f"{len(train) - len(kept):,} training rows were dropped; {len({line.get('group') for line in kept}):,} "
            "histories remain."
        )
    tables = [Table(str(paths[0]), kept, "train"), Table(str(paths[1]), test, "test")]
    return tables, Facts(name, benchmark.fields, tuple(notices))


def _lines(path: Path, name: str) -> list[Line]:
    lines = []
    for table in read_file(path, ()):
        for line in table.lines:
            try:
                lines.append(Line(line.place, BENCHMARKS[name].convert(line)))
            except (KeyError, TypeError, ValueError):
                raise line.error(f"this is not a row of {name}. Download the file again.") from None
    return lines


def _downloaded(name: str, file: str) -> Path:
    benchmark = BENCHMARKS[name]
    path = home() / "benchmarks" / name / file
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == benchmark.files[file]:
        return path
    url = f"{BASE_URL}/{benchmark.address}/{file}"
    fix = f"Try again, or put the files in a folder and give {name}:FOLDER."
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read(MAX_DOWNLOAD_BYTES)
    except (OSError, HTTPException) as error:
        raise IseError(f"Cannot download {url}: {getattr(error, 'reason', error)}. {fix}") from None
    if hashlib.sha256(content).hexdigest() != benchmark.files[file]:
        raise IseError(f"{url} does not have the expected SHA-256 checksum, and was not kept. {fix}")
    write_whole(path, content.decode("utf-8"))
    return path


_CONTEXT_FIELDS = ("Vision", "Audio", "Mobile api data", "Personas")


def _context_row(line: Line) -> dict[str, Any]:
    """Only what the agent perceives: the other fields are its answer, or a summary written with the answer known."""

    def joined(value: Any) -> str:
        return "; ".join(filter(None, map(str.strip, [value] if isinstance(value, str) else value or [])))

    return {
        "id": line.get("id"),
        "scenario": {field: joined(line.get(field)) for field in _CONTEXT_FIELDS},
        "label": float(line.get("Proactive score")) >= 3,  # The rule of the authors' scorer.
        "category": line.get("Category"),
    }


def _proactive_row(line: Line) -> dict[str, Any]:
    """`valid` says that people agreed with the agent, whether it proposed help or kept silent."""
    events = " ".join(step["event"] for step in line.get("obs"))
    proposal, valid = line.get("pred_task"), line.get("valid")
    if not isinstance(valid, bool):
        raise TypeError
    act = valid if proposal else not valid
    agreed = len(set(line.get("annotation") or ())) <= 1
    return {
        "scenario": {"Events": events, "Proposed help": proposal},
        "label": act,
        "category": "ambiguous" if not agreed else "clear_act" if act else "clear_abstain",
        "group": fingerprint(events),
    }


BENCHMARKS = {
    "contextagentbench": Benchmark(
        credit="ContextAgentBench, by Yang et al. (NeurIPS 2025, arXiv 2505.14668; MIT licence)",
        address="openaiotlab/ContextAgent/6ef60ce841f543178fd5e5d92da88b1649884fe8/data/cab",
        files={
            "cab_train.json": "e490024325bd1ad74cd7ee1f0d633289509faf46d72bbe3c1c462ef7a488d8c9",
            "cab_test.json": "be81a4657a68ccebcd371bac1c32f930cf8b2e0ea583680a7bd8c20f8e773ce7",
        },
        fields=_CONTEXT_FIELDS,
        convert=_context_row,
    ),
    "proactivebench": Benchmark(
        credit="ProactiveBench's reward data, by Lu et al. (ICLR 2025, arXiv 2410.12361; Apache-2.0 licence)",
        address="thunlp/ProactiveAgent/86383616ee530e9bcd1e9fe2269703ef3e3d8478/dataset/reward_data",
        files={
            "train_data.jsonl": "e3a7303c469f5a6de4ca28cbeea31adc7232353767fd29de87c914bb4e5b0c53",
            "test_data.jsonl": "1ce3c041f6ed5e4de1122ef18e71fa151b340b23247737ee7991b00c83978224",
        },
        fields=("Events", "Proposed help"),
        convert=_proactive_row,
    ),
}
