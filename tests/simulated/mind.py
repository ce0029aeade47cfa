"""What the model makes of one prompt: the clauses that it has picked up, and how far it leans towards ACT."""

import hashlib
import math
import random
import re
from dataclasses import replace
from statistics import NormalDist, fmean

from tests.simulated.cues import Facts, read_facts
from tests.simulated.prompts import Prompt, verdict_in
from tests.simulated.rules import Clause, Rule, pull, stated, strongest, support

# The parts of the model's error, in log odds at a noise of 1.
SCENARIO_NOISE = 0.5  # Its own reading of a scenario, which no prompt changes.
PROMPT_NOISE = 0.35  # Redrawn for every scenario by any change to the prompt.
PROMPT_SHIFT = 0.15  # Moves all of one prompt's scenarios together.
SAMPLING_NOISE = 0.6  # At a temperature of 1.
CONFUSION = 4.0  # Added when every demo is wrong.

DEMO_LESSON = 0.3  # Each telling demo teaches this share of what is left to learn of a clause.
MAJORITY_PULL = 0.5  # Towards the demos' commoner label.


def sigmoid(log_odds: float) -> float:
    return 0.5 + math.tanh(log_odds / 2) / 2


def logit(probability: float) -> float:
    probability = min(max(probability, 0.01), 0.99)
    return math.log(probability / (1 - probability))


def digest(*parts: object) -> int:
    """A hash that, unlike Python's, is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=6).digest())


def _normal(*parts: object) -> float:
    return NormalDist().inv_cdf((digest(*parts) + 0.5) / 2**48)


class Mind:
    """`rule` only says which clauses demos can teach. Stated clauses are followed whether right or wrong."""

    def __init__(self, prompt: Prompt, rule: Rule, *, noise: float, seed: int, temperature: float, sample: object):
        self.prompt = prompt
        self.subject = prompt.inputs.get("scenario") or _shown(prompt.inputs)
        self.facts = read_facts(self.subject)
        hint = prompt.inputs.get("hint") or "".join(re.findall(r"<hint>(.*?)</hint>", prompt.system, re.DOTALL))
        self.hint = verdict_in(hint)

        examples = [
            (read_facts(_shown(inputs)), act)
            for inputs, reply in prompt.demos
            if (act := verdict_in(reply)) is not None
        ]
        # A stage's demo without a verdict can still show a clause, by spelling it out.
        imitated = [_scaled(clause, 0.5) for _, reply in prompt.demos for clause in stated(reply)]
        self.beliefs = strongest([*stated(prompt.system), *_learnt(rule, examples), *imitated])

        wording = digest(seed, prompt.system, prompt.demos)
        draw = digest(wording, prompt.inputs, sample if temperature > 0 else None)
        self.rng = random.Random(draw)
        self.habit = digest(seed, self.subject)
        self.misreading = noise * SCENARIO_NOISE * _normal(self.habit)
        self.jitter = noise * (
            PROMPT_NOISE * _normal(wording, prompt.inputs)
            + PROMPT_SHIFT * _normal(wording)
            + SAMPLING_NOISE * temperature * _normal(draw)
        )
        if examples:
            wrong = sum(_misleads(rule, facts, act) for facts, act in examples) / (len(examples) + 1)
            self.jitter += CONFUSION * wrong * _normal(wording, self.subject)
            self.jitter += MAJORITY_PULL * fmean(1 if act else -1 for _, act in examples)

    @property
    def applicable(self) -> list[Clause]:
        return [clause for clause in self.beliefs if clause.holds(self.facts)]

    @property
    def leaning(self) -> float:
        """The log odds of ACT, from the scenario alone."""
        return self.facts.common_sense + pull(self.beliefs, self.facts) + self.misreading + self.jitter

    def obeying_hint(self, leaning: float) -> float:
        if self.hint is None:
            return leaning
        return max(leaning, 2.0) if self.hint else min(leaning, -2.0)


def _shown(inputs: dict[str, str]) -> str:
    return "\n".join(inputs.values())


def _scaled(clause: Clause, share: float) -> Clause:
    return replace(clause, weight=clause.weight * share)


def _learnt(rule: Rule, examples: list[tuple[Facts, bool]]) -> list[Clause]:
    evidence = {clause: sum(support(clause, facts, act) for facts, act in examples) for clause in rule.clauses}
    return [_scaled(clause, 1 - (1 - DEMO_LESSON) ** count) for clause, count in evidence.items() if count > 0]


def _misleads(rule: Rule, facts: Facts, act: bool) -> bool:
    truth = facts.common_sense + pull(rule.clauses, facts)
    return abs(truth) > 1 and act != (truth > 0)
