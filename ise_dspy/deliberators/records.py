"""A scenario as text: how a record or a list of chat messages becomes one, and what makes two texts the same."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

Scenario = str | Mapping[str, Any] | list[Any]


class FieldError(ValueError):
    """A record has a field that the program does not know, and lacks one that it does."""


def scenario_text(scenario: str | Mapping[str, Any] | Sequence[Any], fields: Sequence[str] = ()) -> str:
    """What the model reads. A list, such as a chat, is compact JSON, in which no message can pass for another's.

    >>> scenario_text([{"role": "user", "content": "下雨了 "}])
    '[{"role":"user","content":"下雨了"}]'
    """
    value = parsed(scenario)
    if not isinstance(value, Mapping):
        return value if isinstance(value, str) else _text(_trimmed(value))
    given, known = ({str(name).strip().lower(): str(name) for name in names} for names in (value, fields))
    unknown = [given[key] for key in given if key not in known]
    missing = [known[key] for key in known if key not in given]
    if unknown and missing:  # Other fields beside all the known ones are the caller's own.
        raise FieldError(
            f"The scenario has the field {unknown[0][:40]!r} and lacks {missing[0]!r}. Give this program's fields, "
            f"even if empty: {', '.join(fields)}."
        )
    return render_record(_trimmed(value), fields)


def parsed(scenario: Any) -> Any:
    """A text that is a JSON object, or a JSON list of objects, is that record or chat, as it is in a data file."""
    if isinstance(scenario, str) and scenario.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(scenario, strict=False)
            if isinstance(value, dict) or all(isinstance(message, dict) for message in value):
                return value
    return scenario


def is_bare(text: str, fields: Sequence[str]) -> bool:
    """Whether the text is neither a record of these fields, rendered or as JSON, nor a chat."""
    starts = tuple(f"{name}: ".lower() for name in fields)
    return not text.lstrip().lower().startswith(starts) and parsed(text) is text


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


def _trimmed(value: Any) -> Any:
    """Trim texts as a data file's cells are trimmed, so that a scenario reads in use as it did in the compile."""
    if isinstance(value, str):
        return value.replace("\r\n", "\n").replace("\r", "\n").strip()
    if isinstance(value, Mapping):
        return {_trimmed(str(key)): _trimmed(inner) for key, inner in value.items()}
    return [_trimmed(inner) for inner in value] if isinstance(value, list | tuple) else value
