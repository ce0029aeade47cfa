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
from ise_dspy.files import home, read_text, write_whole

BASE_URL = "https://raw.githubusercontent.com"
MAX_DOWNLOAD_BYTES = 20_000_000


@dataclass(frozen=True)
class Benchmark:
    """`files` maps each file, with the test file last, to its SHA-256. `address` is OWNER/NAME/COMMIT/FOLDER."""

    credit: str
    address: str
    files: dict[str, str]
    convert: Callable[[Line], dict[str, Any]]
    fields: tuple[str, ...] = ()
    has_test_file: bool = True


def read_benchmark(name: str, folder: Path | None) -> tuple[list[Table], Facts]:
    """From the user's own `folder`, as it is, or else from checksummed downloads."""
    benchmark = BENCHMARKS[name]
    paths = [folder / file if folder else _downloaded(name, file) for file in benchmark.files]
    train, test = (_lines(path, name) for path in paths)
    if not benchmark.has_test_file:
        return [Table(name, train + test)], Facts(name, notes=(f"{benchmark.credit}: {len(train + test):,} rows.",))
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
    return tables, Facts(name, benchmark.fields, notes=tuple(notices))


def _lines(path: Path, name: str) -> list[Line]:
    lines = []
    for table in [_plain_lines(path)] if path.suffix == ".txt" else read_file(path, ()):
        for line in table.lines:
            try:
                lines.append(Line(line.place, BENCHMARKS[name].convert(line)))
            except (KeyError, TypeError, ValueError):
                raise line.error(f"this is not a row of {name}. Download the file again.") from None
    return lines


def _plain_lines(path: Path) -> Table:
    texts = enumerate(read_text(path, max_bytes=MAX_DOWNLOAD_BYTES).split("\n"), 1)
    lines = [Line(f"{path}, line {n}", {"text": text, "file": path.stem}) for n, text in texts if text.strip()]
    return Table(str(path), lines)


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


def _chat_row(line: Line) -> dict[str, Any]:
    return {"scenario": line.get("text"), "label": line.get("file") == "gt_good"}


def _email_row(line: Line) -> dict[str, Any]:
    answer, sentence = line.get("text").split("\t", 1)
    return {"scenario": sentence, "label": answer}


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
    "huixiangdou": Benchmark(
        credit="Group-chat messages labelled by the HuixiangDou authors (InternLM/HuixiangDou; BSD-3-Clause licence)",
        address="InternLM/HuixiangDou/2644d1c7dfa087a5b8c4a6ba1869ee96dd6060f7/evaluation/rejection",
        files={
            "gt_good.txt": "c606ff575695067d9af6748198576cb7199cc380ef833676baebb4d7840e2742",
            "gt_bad.txt": "16ce08302796e8cb5342d6306830eea915660008f0d1528364962186b817603a",
        },
        convert=_chat_row,
        has_test_file=False,
    ),
    "email-intent": Benchmark(
        credit="The Email Intent data set, labelled by Parakweet Labs (Apache-2.0 licence)",
        address="ParakweetLabs/EmailIntentDataSet/055f62857b3214c1682a0b18a2c5fc2c9f0c00e6/src/resources",
        files={
            "Ask0729-fixed.txt": "1dafc1b367cf2fb1e8b4a944b67e14578bcb1085f2f02ea150be45c373fbe8cd",
            "testSet-qualifiedBatch-fixed.txt": "1b5ebc45a80c1e7fdeed656b7db7cec8e50eb18f562daa20070f1e3187e01e4a",
        },
        convert=_email_row,
    ),
}
