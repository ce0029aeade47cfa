"""Keep the log probabilities that a readout can use. Those of a whole reply cost far more to handle than its text."""

import math
import re
from bisect import bisect_left, bisect_right
from itertools import accumulate, groupby
from typing import Any

IMPOSSIBLE = -9999.0  # Servers write the logarithm of zero as null or -Infinity.
# A decision, as a word or a bool, and the places where reasoning may give way to the answer.
_WANTED = re.compile(r'\b(ACT|ABSTAIN)\b|"decision"\s*:\s*[tf]|</think>\s*|\{', re.IGNORECASE)


def thinned(tokens: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Chat-completions tokens, with each run of unwanted ones merged into one. They still join up to the text."""
    ends = list(accumulate(len(token["token"]) for token in tokens))
    wanted: set[int] = set()
    for found in _WANTED.finditer("".join(token["token"] for token in tokens)):
        wanted.update(range(bisect_right(ends, found.start()), bisect_left(ends, found.end()) + 1))
    kept = []
    for is_wanted, places in groupby(range(len(tokens)), wanted.__contains__):
        run = [tokens[place] for place in places]
        if is_wanted:
            kept += [_scored(t) | {"top_logprobs": list(map(_scored, t.get("top_logprobs") or ()))} for t in run]
        else:
            kept.append({"token": "".join(t["token"] for t in run), "logprob": sum(map(_logprob, run))})
    return kept


def _scored(token: dict[str, Any]) -> dict[str, Any]:
    return {"token": token["token"], "logprob": _logprob(token)}


def _logprob(token: dict[str, Any]) -> float:
    value = token.get("logprob")
    return value if value is not None and math.isfinite(value) else IMPOSSIBLE
