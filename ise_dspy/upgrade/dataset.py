"""The steps between the formats of the facts in a saved `DatasetDict`. They state no version, so their keys tell."""

from typing import Any


def version_of(facts: dict[str, Any]) -> int:
    return 1 if "notices" in facts else 2


def _from_1(facts: dict[str, Any]) -> None:
    """Format 1 held everything as sentences, which now count as notes."""
    facts["notes"] = facts.pop("notices")


STEPS = (_from_1,)
