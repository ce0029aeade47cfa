"""Bring a stored document to the present format, so that no other code knows that formats have differed."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from ise_dspy.errors import InputError
from ise_dspy.upgrade import program

Kind = Literal["program", "sweep"]
Step = Callable[[dict[str, Any]], None]

# For each kind of document, the step that takes each format version to the next. A step edits plain data in place.
STEPS: Mapping[Kind, Mapping[int, Step]] = {"program": program.STEPS, "sweep": {}}


def upgrade(kind: Kind, document: Any, name: object) -> dict[str, Any]:
    """`document` is parsed JSON, and may be changed. `name` is what an error calls it, such as its path."""
    steps = STEPS[kind]
    version, newest = document.get("format_version") if isinstance(document, dict) else None, len(steps) + 1
    if type(version) is not int or version < 1:
        raise InputError(f"{name} is not a {kind} file: it has no format_version. Is it the right file?")
    if version > newest:
        raise InputError(
            f"{name} has format version {version}, which is newer than this release's {newest}. Upgrade ise-dspy."
        )
    try:
        for older in range(version, newest):
            steps[older](document)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else "a part of it has the wrong shape"
        raise InputError(f"{name} is not a valid {kind} file ({problem}). Restore it from a copy.") from None
    return document | {"format_version": newest}
