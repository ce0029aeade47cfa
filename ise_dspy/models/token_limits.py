"""A server may refuse a token limit that it cannot give, though the reply itself would fit."""

import re

from ise_dspy.models.faults import Fault, Kind

LEAST_REPLY_TOKENS = 2048
SMALLEST_CONTEXT = 1024
_MOST = re.compile(
    r"(?:context length is|max_model_len(?:=max_total_tokens)?=|supports at most|max_tokens should be \[1,) ?(\d+)"
)


def stated_ceiling(fault: Fault, limit: int) -> int | None:
    """A limit for every request, where the server says that `limit` would not do for any prompt."""
    most = _MOST.search(fault.said) if fault.kind in (Kind.TOO_LONG, Kind.REFUSED) else None
    if most is None or not SMALLEST_CONTEXT <= int(most[1]) <= limit:
        return None
    ceiling = int(most[1]) // 2 if fault.kind is Kind.TOO_LONG else int(most[1])  # A context holds the prompt too.
    return ceiling if ceiling < limit else None


def crowds_out_the_prompt(fault: Fault, limit: int) -> bool:
    """Whether half the limit may leave room for this prompt. A server that counts the limit in quotes it."""
    counted = re.search(rf"\b{limit}\b(?! tokens[.,])", fault.said)
    return fault.kind is Kind.TOO_LONG and limit // 2 >= LEAST_REPLY_TOKENS and counted is not None
