"""A simulated team: a raw log from its users, a model that labels it badly, and people who answer rightly."""

import csv
from pathlib import Path

import ise_dspy as ise
from tests.simulated.judge import Judge
from tests.simulated.world import scenarios

RULE, USERS, ACT_SHARE = "conjunction", 30, 0.35


def eager_model(seed: int) -> Judge:
    """It acts far more often than people want, and agrees with them about seven times in ten."""
    return Judge(RULE, bias=1.0, seed=seed)


def events(count: int, seed: int) -> list[dict]:
    """With people's `label`."""
    rows = scenarios(RULE, count, seed, ACT_SHARE)
    return [row | {"user": f"user-{place % USERS}"} for place, row in enumerate(rows)]


def labelled(rows: list[dict], answers: int, folder: Path, seed: int, **model) -> Path:
    """The label file, after the model has labelled every row and people have filled in the sheet."""
    out, sheet, truth = folder / "labels.jsonl", folder / "sheet.csv", {row["id"]: row["label"] for row in rows}
    log = [{name: row[name] for name in ("id", "user", "scenario")} for row in rows]
    ise.label(log, out=out, ask=answers, sheet=sheet, seed=seed, **model)
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        asked = [row["id"] for row in csv.DictReader(file)]
    sheet.write_text("id,label\n" + "".join(f"{name},{truth[name]}\n" for name in asked))
    ise.label(out, out=out, answers=sheet, seed=seed)
    return out
