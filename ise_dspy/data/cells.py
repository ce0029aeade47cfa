"""Check one cell at a time. Every refusal names the row and the fix."""

import json
import math
import re
import unicodedata
from datetime import date, time
from typing import Any

from ise_dspy.data.rows import LABELS, Label, LabelSource
from ise_dspy.data.tables import MAX_DEPTH, SPLIT_NAMES, TOO_DEEP, Line, check_row_size, is_blank, quoted
from ise_dspy.deliberators.records import parsed

KNOWN_LABELS: dict[str, Label] = {
    **dict.fromkeys(["act", "yes", "y", "true", "t", "1", "是"], "ACT"),
    **dict.fromkeys(["abstain", "no", "n", "false", "f", "0", "否"], "ABSTAIN"),
}
KNOWN_SOURCES: dict[str, LabelSource] = {
    "model": "model",
    "person": "person",
    "human": "person",
    "feedback": "feedback",
}
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0{1,2}")
_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(\d{1,2}|\d{4,})")  # Not 1,500, which has two readings.


def text_in(line: Line, column: str) -> str | None:
    """A cell as text, the same whichever format held it."""
    value = plain(line, line.get(column))
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def plain(line: Line, value: Any, depth: int = 0) -> Any:
    """A value in JSON's types alone, with its text trimmed and its line breaks made alike."""
    if isinstance(value, str):
        try:
            value.encode("utf-8")
        except UnicodeEncodeError:
            raise line.error("the text holds half of a character, such as a cut-off emoji. Remove it.") from None
        return value.replace("\r\n", "\n").replace("\r", "\n").strip()
    if is_blank(value):
        return None
    if isinstance(value, int | float):
        return value
    if depth >= MAX_DEPTH:
        raise line.error(TOO_DEEP)
    if isinstance(value, dict):
        return {plain(line, str(key)): plain(line, inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(line, inner, depth + 1) for inner in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return plain(line, value.tolist(), depth + 1)
    if isinstance(value, bytes):
        raise line.error("a cell holds bytes, not text. Decode the column first.")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def json_in(line: Line, column: str) -> Any:
    """A cell's value. A spreadsheet holds a record or a chat as JSON text, so such text is parsed."""
    value = line.get(column)
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        check_row_size(line.place, len(value))
    return parsed(value)


def object_in(line: Line, column: str) -> dict[str, Any] | None:
    """A cell's JSON object, or None if it holds anything else."""
    return plain(line, value) if isinstance(value := json_in(line, column), dict) else None


def label_key(text: str) -> str:
    """A label's normal form, which is `ACT` for each of True, "yes" and 1.0."""
    key = " ".join(_half_width(text).casefold().split()).rstrip(".。")
    if whole := _WHOLE_NUMBER.fullmatch(key):
        key = whole[1]
    return KNOWN_LABELS.get(key, key)


def label_in(line: Line, column: str, act_label: str | None) -> Label:
    text = text_in(line, column)
    if text is None:
        fix = "Label the rest with `ise label`, or leave such rows out with --skip-unlabelled."
        raise line.error(f"the {column!r} cell is empty. {fix}")
    if text in LABELS and source_in(line):  # `ise label` wrote it, and has applied --act-label already.
        act_label = None
    key = label_key(text)
    if act_label is not None:
        return "ACT" if key == label_key(act_label) else "ABSTAIN"
    if key not in ("ACT", "ABSTAIN"):
        fix = "Write ACT or ABSTAIN (or yes/no, true/false, 1/0), or name the label that means ACT with --act-label."
        raise line.error(f"unknown label {quoted(text)}. {fix}")
    return "ACT" if key == "ACT" else "ABSTAIN"


def source_in(line: Line) -> LabelSource | None:
    text = text_in(line, "label_source")
    if text is not None and text.lower() not in KNOWN_SOURCES:
        raise line.error(f"unknown label_source {quoted(text)}. Write model, person or feedback, or rename the column.")
    return KNOWN_SOURCES[text.lower()] if text else None


def provenance_in(line: Line, label: Label | None) -> tuple[LabelSource | None, Label | None, float | None]:
    """The label's source, the model's label, and the row's chance. A model's label that was edited is a person's."""
    source = source_in(line)
    model_label = None if line.get("label_model") is None else label_in(line, "label_model", None)
    if label is None:
        return None, model_label, None
    if source == "model":
        return ("model", label, None) if model_label in (None, label) else ("person", model_label, None)
    return source, model_label, chance_in(line)


def chance_in(line: Line) -> float | None:
    """The chance that the row had of being asked about or shown, if it was drawn at random."""
    return number_in(line, "label_chance", 1, "above 0 and at most 1. Write it like 0.05")


def weight_in(line: Line) -> float:
    return number_in(line, "weight", 1e100, "above 0. Write it like 1.5, or rename the column") or 1.0


def number_in(line: Line, column: str, most: float, rule: str) -> float | None:
    """A number above 0 and up to `most`, or None for an empty cell. `rule` ends the refusal of anything else."""
    value = line.cells.get(column)  # Elsewhere NaN counts as an empty cell, but here it is a bad number.
    text = "NaN" if isinstance(value, float) and math.isnan(value) else text_in(line, column)
    if text is None:
        return None
    text = _half_width(text)
    try:
        number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        number = math.nan
    if not 0 < number <= most:
        raise line.error(f"the {column} {quoted(text)} is not a plain number {rule}.")
    return number


def split_in(line: Line) -> str | None:
    text = text_in(line, "split")
    if text is not None and text.lower() not in SPLIT_NAMES:
        raise line.error(f"unknown split {quoted(text)}. Write train, validation or test, or rename the column.")
    return SPLIT_NAMES[text.lower()] if text else None


def worked_in(line: Line) -> dict[str, Any] | None:
    if line.get("worked") is None:
        return None
    worked = object_in(line, "worked")
    if worked is None:
        raise line.error("'worked' must be a JSON object of the stages' outputs. Correct it, or rename the column.")
    # Arrow gives every row the keys of all rows, as nulls.
    return {stage: output for stage, output in worked.items() if output is not None} or None


def _half_width(text: str) -> str:
    """Chinese input methods type full-width letters and digits."""
    return unicodedata.normalize("NFKC", text)
