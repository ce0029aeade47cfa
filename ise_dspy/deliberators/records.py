"""A scenario as text: how a record of several fields becomes one, and what makes two texts the same."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any


def render_record(record: Mapping[str, Any], fields: Sequence[str] = ()) -> str:
    """One `field: value` line for each of `fields` that has a value. Names match in any letter case.

    With no `fields`, the record's own are used, in its order.
    """
    values = {str(name).strip().lower(): value for name, value in record.items()}
    lines = ((name, _text(values.get(str(name).strip().lower()))) for name in fields or record)
    return "\n".join(f"{name}: {text}" for name, text in lines if text)


def fingerprint(text: str) -> str:
    """A key that two texts share when they differ only in letter case and spacing."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return hashlib.sha256(plain.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def _text(value: Any) -> str:
    if value is None or value in ([], {}):
        return ""
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
