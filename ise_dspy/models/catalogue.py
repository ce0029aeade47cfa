"""What is known of a public model, from the metadata that ships inside DSPy."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ise_dspy.models.options import Price
from ise_dspy.models.vendored import bundled_metadata, metadata_namespaces

Facts = Mapping[str, Any]

JEV = "jev-"  # How the names of TypeSafe's own decision models begin. DSPy's metadata lacks them.
JEV_PRICE = (0.042, 0.0)


def facts_about(provider: str, model: str) -> Facts:
    """A model's entry, or an empty one."""
    entries = _entries()
    namespaces = metadata_namespaces(provider)
    for key in (*(f"{namespace}/{model}" for namespace in namespaces), model):
        entry = entries.get(key, {})
        entry = entries.get(entry.get("alias_of"), entry)
        if entry.get("litellm_provider") in namespaces:
            return entry
    return {}


def list_price(facts: Facts, *, thinking: bool) -> Price | None:
    """US dollars per million input and output tokens, for prompts of ordinary length."""
    rates = (facts.get("tiered_pricing") or [facts])[0]
    reading, writing = rates.get("input_cost_per_token"), rates.get("output_cost_per_token")
    if not reading or not writing:  # The metadata has 0 for prices that nobody has entered.
        return None
    if thinking:
        writing = max(writing, rates.get("output_cost_per_reasoning_token", 0))
    return round(reading * 1e6, 6), round(writing * 1e6, 6)


@cache
def _entries() -> dict[str, Any]:
    # DSPy's own look-up downloads a newer copy first.
    return bundled_metadata()
