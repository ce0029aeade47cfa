"""The ways in which a run can fail. Each message names the cause and the fix; the command line prints it as it is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class IseError(Exception):
    """Something failed while running."""

    exit_code = 1


class InputError(IseError):
    """A file, name or option that cannot be used."""

    exit_code = 2


class TooLongError(InputError):
    """A prompt that does not fit in the model's context."""


class UnknownDecisionError(InputError):
    """Feedback on an id that the log does not hold."""


class BadReplyError(IseError):
    """The model's reply was unusable, even after one repair attempt."""

    cause = ""  # The reason and the fix alone, for a summary that counts bad replies by cause.


class OutageError(IseError):
    """The model could not be reached, or refused the key. This is never scored, nor turned into a verdict."""


class DeadlineError(OutageError, TimeoutError):
    """No verdict came within the caller's `timeout`."""


class OverloadError(IseError):
    """A service already has its maximum number of decisions in flight."""


class LogError(IseError):
    """The decision log could not be read or written. Until it can, a service tells only urgent events."""


class BudgetError(IseError):
    """A cap on calls or cost was reached."""

    exit_code = 3


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a misspelt name, with the nearest right one."""
    from difflib import get_close_matches

    names = list(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    fix = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {fix}")


def missing_extra(need: str, extra: str) -> InputError:
    """An error for a feature whose optional dependencies are not installed.

    The command names the packages themselves, since this one may have come from a clone, a wheel or a git URL.
    """
    import shlex
    import sys
    from importlib.metadata import distributions
    from importlib.util import find_spec

    installed = next(iter(distributions(name="ise-dspy")), None)
    entries = [entry.partition(";") for entry in (installed and installed.requires) or ()]
    packages = [f'"{package.strip()}"' for package, _, marker in entries if extra in marker] or [f'".[{extra}]"']
    python = shlex.quote(sys.executable)
    install = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return InputError(f"{need} needs the extra ise-dspy[{extra}]. Add it with: {install} {' '.join(packages)}")


def first_problem(error: ValidationError) -> str:
    """Pydantic's first complaint on one line, without the offending value, which may be long or secret."""
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
