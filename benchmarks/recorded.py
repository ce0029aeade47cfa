"""A large model's recorded answers to ContextAgentBench, replayed as if it were there.

`recorded-direct.csv` has its decision and probability for each row, under `direct`'s untuned prompt. It saw no labels.
It answered many requests in one context, and may have met the data in its training, so this is weaker evidence than
independent calls.
"""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ise_dspy as ise
from ise_dspy.data.load import load_splits
from ise_dspy.data.rows import Row
from ise_dspy.deliberators.stages.prompt import block
from tests.simulated.server import Server, text_of

with Path(__file__).with_name("recorded-direct.csv").open(encoding="utf-8") as file:
    RECORDED = {line["id"]: line for line in csv.DictReader(file)}


def recorded_rows(source: str) -> dict[str, list[Row]]:
    """By split, the rows that have an answer. `source` is `contextagentbench` or `contextagentbench:DIR`."""
    splits = load_splits(source).by_name()
    return {name: [row for row in split if row.id in RECORDED] for name, split in splits.items()}


def recorded_data(source: str) -> Any:
    return ise.load_dataset(source).filter(RECORDED.__contains__, input_columns="id")


@contextmanager
def replaying(source: str) -> Iterator[dict[str, str]]:
    """The options that reach the recorded model, on loopback. It answers the same under any prompt."""
    rows = [row for split in recorded_rows(source).values() for row in split]
    answers = {block("scenario", row.scenario): RECORDED[row.id] for row in rows}

    def answer(request: dict[str, Any]) -> str:
        said = answers[text_of(request["messages"][-1])]
        return json.dumps({"decision": said["decision"], "probability": float(said["probability"])})

    with Server(answer, keep_requests=False) as server:
        yield {"model": "openai/recorded", "api_base": server.url}
