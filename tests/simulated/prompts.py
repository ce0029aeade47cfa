"""Read a request as the model would: instructions, demos and inputs, in our format or DSPy's JSON adapter's."""

import itertools
import json
import re
from dataclasses import dataclass
from typing import Any

from tests.simulated.replies import schema_of
from tests.simulated.server import text_of

_BLOCK = re.compile(r"^<(\w+)>\n(.*?)\n?^</\1>$", re.DOTALL | re.MULTILINE)
_SECTION = re.compile(
    r"^\[\[ ## (\w+) ## \]\]\n(.*?)(?=\s*^\[\[ ## |\s*^Respond with a JSON object|\Z)", re.DOTALL | re.MULTILINE
)


@dataclass(frozen=True)
class Prompt:
    system: str
    demos: list[tuple[dict[str, str], str]]  # The inputs of each, and its reply.
    inputs: dict[str, str]
    schema: dict

    @property
    def outputs(self) -> dict:
        return self.schema.get("properties", {})


def read_prompt(request: dict) -> Prompt:
    messages = request["messages"]
    system = "\n".join(text_of(message) for message in messages if message["role"] in ("system", "developer"))
    turns = [
        (_inputs(text_of(message)), text_of(following))
        for message, following in itertools.pairwise([*messages, {}])
        if message["role"] == "user"
    ]
    # A request to mend a bad reply ends with a turn that has no inputs: the task is in the one before.
    *demos, (inputs, _) = [turn for turn in turns if turn[0]] or [({"scenario": text_of(messages[-1])}, "")]
    return Prompt(system, demos, inputs, schema_of(request))


def _inputs(text: str) -> dict[str, str]:
    section, block = _SECTION.search(text), _BLOCK.search(text)
    dspy_format = section and (not block or section.start() < block.start())
    return dict((_SECTION if dspy_format else _BLOCK).findall(text))


def structured(text: str | None) -> Any:
    """The value of an input that is JSON, or None."""
    try:
        return json.loads(text or "")
    except ValueError:
        return None


def numbers(name: str, text: str) -> list[float]:
    """The values of every field called `name`, in JSON, Python or Markdown."""
    return [float(value) for value in re.findall(rf"\b{name}\b[\"':=\s]+(\d+(?:\.\d+)?)", text)]


def verdict_in(text: str) -> bool | None:
    """Whether the last verdict in a text is ACT; where it has none, whether its scores favour acting."""
    named = re.findall(r"\b(?:decision|label)\W+(ACT|ABSTAIN)\b", text, re.IGNORECASE)
    if verdicts := named or re.findall(r"\b(?:ACT|ABSTAIN)\b", text):
        return verdicts[-1].upper() == "ACT"
    scores = numbers("score", text)
    return sum(scores) > len(scores) / 2 if scores else None
