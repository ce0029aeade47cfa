"""The steps between the formats of a program file."""

import re
from contextlib import suppress
from typing import Any

Document = dict[str, Any]


def version_of(document: Any) -> Any:
    return document.get("format_version") if isinstance(document, dict) else None


def _from_1(document: Document) -> None:
    """Format 2 only added keys that may be left out."""


def _from_2(document: Document) -> None:
    """The screen, the readouts and their bands become one list of tiers."""
    state, results = document["deliberator"], document.get("results", {})
    if state.get("calibration"):
        state["calibration"] = _cascade(state["calibration"])
    for notice in results.get("notices", ()):
        if sampled := re.match(r"--limit sampled (\d[\d,]*) of", notice):
            results["limit"] = int(sampled[1].replace(",", ""))
    with suppress(AttributeError, KeyError, TypeError):  # A program decides without its scores, if they are damaged.
        _scores(results["scores"])


def _cascade(old: Document) -> Document:
    screen, readouts = old.get("screen"), old["readouts"]
    blends, tiers, new = screen.pop("blends", {}) if screen else {}, [], {"threshold": old["threshold"]}
    if screen:
        new["fallback_threshold"] = screen.pop("threshold", 0.5)
        tiers.append({"name": "words", **screen})
    for name in sorted(readouts, key=lambda name: name == "final"):
        blend = blends.get(name)
        stack = blend and {"bias": blend["bias"], "own": blend["model"], "screen": blend["screen"]}
        tiers.append(
            {"name": name, "band": old.get("band") if name == "gate" else None, "stack": stack, **readouts[name]}
        )
    return new | {"tiers": tiers}


def _scores(book: Document) -> None:
    book["budget"] = book.pop("thrift", {})
    for method in (*book["development"]["methods"].values(), *book["test"]["methods"].values()):
        method["max_band"], marks = method.pop("reach", (0, 1)), method.pop("stranger", None)
        if screen := method["tiers"].pop("screen", None):
            method["tiers"] = {"words": screen | {"out_of_distribution": marks}, **method["tiers"]}


STEPS = (_from_1, _from_2)
