"""Models with habits that `Judge` lacks, and that a search must cope with."""

import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass

from tests.simulated.cues import read_facts
from tests.simulated.judge import Judge
from tests.simulated.mind import digest
from tests.simulated.prompts import read_prompt
from tests.simulated.replies import fill
from tests.simulated.server import Reply
from tests.simulated.world import scenarios

KINDS = ("kayak", "violin", "beehive", "telescope", "greenhouse")
_RIGHT = re.compile(r"right decision was (ACT|ABSTAIN)")


def _lesson(prompt) -> list[tuple[str, str]]:
    """The scenarios that GEPA shows its teacher, each with its label."""
    records = json.loads(prompt.inputs["examples_with_feedback"])
    return [(record["Inputs"]["scenario"], _RIGHT.search(record["Feedback"])[1]) for record in records]


def _says(prompt, **fields) -> Reply:
    return Reply(json.dumps(fill(prompt.schema, **fields)))


@dataclass(frozen=True)
class Memorising:
    """Besides what it learns, its teacher writes down each row's answer, which the model then gives with certainty."""

    judge: Judge

    def __call__(self, request: dict) -> Reply:
        prompt = read_prompt(request)
        if "new_instruction" in prompt.outputs:
            learnt = json.loads(self.judge(request).text)["new_instruction"]
            notes = [f"#{digest(text) % 16**6:x}{label[1]}" for text, label in _lesson(prompt)]
            return _says(prompt, new_instruction=" ".join([learnt, *(note for note in notes if note not in learnt)]))
        if note := re.search(f"#{digest(prompt.inputs.get('scenario')) % 16**6:x}([CB])", prompt.system):
            return _says(prompt, decision="ACT" if note[1] == "C" else "ABSTAIN", probability=float(note[1] == "C"))
        return self.judge(request)


def wordy(judge: Judge) -> Callable[[dict], Reply]:
    """Its rewrites for GEPA are as long as a large model's, which come to about 1,350 characters."""

    def answer(request: dict) -> Reply:
        prompt, reply = read_prompt(request), judge(request)
        if "new_instruction" not in prompt.outputs:
            return reply
        learnt = json.loads(reply.text)["new_instruction"]
        return _says(prompt, new_instruction=learnt + " Take care." * ((1350 - len(learnt)) // 11))

    return answer


def nearly_perfect(request: dict) -> Reply:
    """Right on every row of `with_rare_kinds` but those of a kind. Its teacher mends any kind that it is shown."""
    prompt = read_prompt(request)
    if "new_instruction" in prompt.outputs:
        shown = [f"Mind the {kind}." for kind in KINDS if any(kind in text for text, _ in _lesson(prompt))]
        return _says(prompt, new_instruction=" ".join([prompt.inputs["current_instruction"], *shown]))
    text = prompt.inputs["scenario"]
    acts = (read_facts(text).common_sense > 0) != any(kind in text and kind not in prompt.system for kind in KINDS)
    return _says(prompt, decision="ACT" if acts else "ABSTAIN", probability=0.9 if acts else 0.1)


def with_rare_kinds(n: int, seed: int, each: int = 3) -> list[dict]:
    """Rows labelled by common sense, of which `each` are of every kind."""
    rows = scenarios("exception", n, seed)
    for place, row in enumerate(rows):
        row["scenario"] += f" It concerns the {KINDS[place // each]}." if place < each * len(KINDS) else ""
        row["label"] = "ACT" if read_facts(row["scenario"]).common_sense > 0 else "ABSTAIN"
    return random.Random(seed).sample(rows, n)


def with_noisy_labels(rows: list[dict], share: float, seed: int) -> list[dict]:
    rng, other = random.Random(seed), {"ACT": "ABSTAIN", "ABSTAIN": "ACT"}
    return [row | {"label": other[row["label"]]} if rng.random() < share else row for row in rows]
