import csv
import json
from types import SimpleNamespace

import pytest

from tests.simulated.world import scenarios


@pytest.fixture
def log(tmp_path, sim_file):
    """An unlabelled log, with the true labels at hand for whoever plays the person."""

    def make(count=60, act_share=0.5, labelled_by=None):
        rows = scenarios("exception", count, act_share=act_share)
        truth = {row["id"]: row["label"] for row in rows}
        extra = (lambda row: {"label": row["label"], "label_source": labelled_by}) if labelled_by else (lambda row: {})
        events = sim_file(
            [{"id": row["id"], "scenario": row["scenario"], **extra(row)} for row in rows], "events.jsonl"
        )
        out, sheet = tmp_path / "labels.jsonl", tmp_path / "sheet.csv"

        def fill(most=None):
            asked = list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines(keepends=True)))
            with sheet.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([["id", "label"], *([row["id"], truth[row["id"]]] for row in asked[:most])])
            return [row["id"] for row in asked]

        def written():
            return [json.loads(line) for line in out.read_text(encoding="utf-8").splitlines()]

        return SimpleNamespace(rows=rows, truth=truth, events=events, out=out, sheet=sheet, fill=fill, written=written)

    return make
