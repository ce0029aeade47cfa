"""Bring whatever a user has stored to the present format, so that no other code knows that formats have differed.

Each kind has a module here with `version_of`, and with `STEPS`, whose first step takes format 1 to format 2.
"""

from importlib import import_module
from typing import Any, Literal

from ise_dspy.errors import InputError

Kind = Literal["program", "sweep", "log", "labels", "dataset"]


def upgrade(kind: Kind, stored: Any, name: object, **context: Any) -> Any:
    """Upgrade `stored` in place, and return it. `name` is what an error calls it, and `context` goes to each step.

    A log is a database connection, labels are the lines of a file, and the other kinds are parsed JSON.
    """
    formats = import_module(f"{__name__}.{kind}")  # Only a log should pay for importing SQLAlchemy.
    version, newest = formats.version_of(stored), len(formats.STEPS) + 1
    if type(version) is not int or version < 1:
        raise InputError(f"{name} is not a {kind} file: it has no format_version. Is it the right file?")
    if version > newest:
        raise InputError(
            f"{name} has format version {version}, which is newer than this release's {newest}. Upgrade ise-dspy."
        )
    try:
        for step in formats.STEPS[version - 1 :]:
            step(stored, **context)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else "a part of it has the wrong shape"
        raise InputError(f"{name} is not a valid {kind} file ({problem}). Restore it from a copy.") from None
    return stored | {"format_version": newest} if isinstance(stored, dict) else stored
