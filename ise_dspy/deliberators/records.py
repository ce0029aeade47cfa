"""A scenario made of several fields is a record. It becomes text the same way in a compile, `decide` and an export."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def render_record(record: Mapping[str, Any], fields: Sequence[str] = ()) -> str:
    """One `field: value` line for each of `fields` that has a value. Names match in any letter case.

    With no `fields`, the record's own are used, in its order.
    """
    values = {str(name).strip().lower(): value for name, value in record.items()}
    lines = ((name, _text(values.get(str(name).strip().lower()))) for name in fields or record)
    return "\n".join(f"{name}: {text}" for name, text in lines if text)


def _text(value: Any) -> str:
    if value is None or value in ([], {}):
        return ""
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
