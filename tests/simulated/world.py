"""Labelled scenarios, as many as a test wants, under one of the hidden rules."""

import random
from functools import lru_cache

from tests.simulated.cues import CONSIDERATIONS, CUES, read_facts
from tests.simulated.rules import RULES, Rule, pull

__all__ = ["RULES", "scenarios"]

WAVERING = 0.35  # The labeller's noise in log odds, which flips close calls.
SLIPS = 0.015  # The share of labels that are wrong for no reason.
CLEAR = 1.0  # Log odds beyond which a case is clear.

NAMES = ("Ada", "Bao", "Chidi", "Dana", "Emil", "Farah", "Goran", "Hana", "Ines", "Jun", "Kofi", "Lena", "Mateo")
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
EVENTS = (
    "a dental appointment has moved",
    "a parcel is waiting at the depot",
    "a train has been cancelled",
    "a library loan is running out",
    "a prescription is ready",
    "a parking permit is expiring",
    "a dinner booking is unconfirmed",
    "a school form is unsigned",
    "the boiler service is overdue",
    "two calendar entries clash",
    "a concert has changed venue",
    "a backup has failed",
    "a job interview has a new time",
    "the vet has a free slot",
    "a gym class is nearly full",
    "a passport renewal has stalled",
)


def scenarios(rule: str, n: int, seed: int = 0, act_share: float = 0.5) -> list[dict]:
    """`n` distinct rows of `id`, `scenario`, `label` and `category`, of which `round(n * act_share)` are ACT."""
    return [dict(row) for row in _drawn(rule, n, seed, act_share)]


@lru_cache(maxsize=64)
def _drawn(rule: str, n: int, seed: int, act_share: float) -> list[dict]:
    rng = random.Random(f"{rule} {seed}")
    acts = round(n * act_share)
    wanted = {True: acts, False: n - acts}
    rows = {}
    while len(rows) < n:
        text = _write(RULES[rule], rng)
        facts = read_facts(text)
        leaning = facts.common_sense + pull(RULES[rule].clauses, facts)
        act = (leaning + rng.gauss(0, WAVERING) > 0) != (rng.random() < SLIPS)
        if wanted[act] and text not in rows:
            wanted[act] -= 1
            label = "ACT" if act else "ABSTAIN"
            clear = abs(leaning) > CLEAR and leaning * facts.common_sense > 0
            category = f"clear_{label.lower()}" if clear else "ambiguous"
            rows[text] = {"scenario": text, "label": label, "category": category}
    # The commoner label fills its quota first, which would leave the other at the end.
    shuffled = rng.sample(list(rows.values()), n)
    return [{"id": f"{rule}-{seed}-{index}", **row} for index, row in enumerate(shuffled)]


def _write(rule: Rule, rng: random.Random) -> str:
    details = [rng.choice(item.favouring + item.opposing) for item in CONSIDERATIONS if rng.random() < 0.9]
    ruling = {cue for clause in rule.clauses for cue in clause.cues}
    for name, cue in CUES.items():
        if rng.random() < (rule.prevalence if name in ruling else 0.25):
            details.append(rng.choice(cue.wordings))
        elif rng.random() < 0.25:
            details.append(rng.choice(cue.denials))
    rng.shuffle(details)
    when = f"{rng.choice(DAYS)}, {rng.randrange(7, 23)}:{rng.randrange(60):02}"
    return " ".join([f"{when}. The assistant of {rng.choice(NAMES)} notices that {rng.choice(EVENTS)}.", *details])
