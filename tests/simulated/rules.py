"""The hidden rules that label scenarios, and how a rule is put into words and read back from a prompt."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from tests.simulated.cues import CUES, Facts

FIRM, MILD = 6.0, 2.4  # In log odds: a firm clause overrules common sense, and a mild one is weighed with it.


@dataclass(frozen=True)
class Clause:
    """Add `weight` to the log odds of ACT wherever all of `cues` hold."""

    cues: tuple[str, ...]
    weight: float

    @property
    def key(self) -> tuple[frozenset[str], bool]:
        """What the clause says, however strongly it says it."""
        return frozenset(self.cues), self.weight > 0

    @property
    def condition(self) -> str:
        return " and ".join(CUES[cue].condition for cue in self.cues)

    @property
    def statement(self) -> str:
        if abs(self.weight) > (FIRM + MILD) / 2:
            return f"{'Always act' if self.weight > 0 else 'Always abstain'} when {self.condition}."
        return f"Lean towards {'acting' if self.weight > 0 else 'abstaining'} when {self.condition}."

    def holds(self, facts: Facts) -> bool:
        return all(cue in facts.cues for cue in self.cues)


@dataclass(frozen=True)
class Rule:
    """A household's unwritten preferences. Each cue of theirs turns up in `prevalence` of the scenarios."""

    clauses: tuple[Clause, ...]
    prevalence: float

    @property
    def statement(self) -> str:
        """The words that teach the model the whole rule, in instructions or a policy."""
        return " ".join(clause.statement for clause in self.clauses)


RULES = {
    "exception": Rule((Clause(("family",), -FIRM),), prevalence=0.55),
    "conjunction": Rule((Clause(("away", "money"), FIRM),), prevalence=0.6),
    "house-rules": Rule(
        (
            Clause(("email",), -MILD),
            Clause(("repeat",), MILD),
            Clause(("company",), -MILD),
            Clause(("money",), MILD),
            Clause(("battery",), -MILD),
        ),
        prevalence=0.35,
    ),
}


def pull(clauses: Iterable[Clause], facts: Facts) -> float:
    return sum(clause.weight for clause in clauses if clause.holds(facts))


def strongest(clauses: Iterable[Clause]) -> tuple[Clause, ...]:
    """Saying a thing twice does not double it."""
    return tuple({clause.key: clause for clause in sorted(clauses, key=lambda clause: abs(clause.weight))}.values())


_KEYWORDS = {name: re.compile(rf"\b(?:{cue.keywords})\b") for name, cue in CUES.items()}
_FOR = re.compile(r"\b(?:act|acting|speak up|speaking up|interrupt)\b")
_AGAINST = re.compile(r"\b(?:abstain|abstaining|(?:stay|keep) (?:quiet|silent))\b")
_NEGATION = re.compile(r"\b(?:never|do not|don't)\b")
_HEDGE = re.compile(r"\b(?:lean|prefer|usually|tend)\b")


@lru_cache(maxsize=1024)
def stated(text: str) -> tuple[Clause, ...]:
    """The clauses, right or wrong, in the sentences that name a cue and take one side."""
    clauses = []
    for sentence in re.split(r"[.?!\n]", text.lower()):
        favours, opposes = bool(_FOR.search(sentence)), bool(_AGAINST.search(sentence))
        if favours != opposes and (cues := tuple(name for name in CUES if _KEYWORDS[name].search(sentence))):
            sign = 1 if favours != bool(_NEGATION.search(sentence)) else -1
            clauses.append(Clause(cues, sign * (MILD if _HEDGE.search(sentence) else FIRM)))
    return strongest(clauses)


def support(clause: Clause, facts: Facts, act: bool) -> float:
    """What one labelled example says for a clause: most where common sense alone would have got it wrong."""
    if not clause.holds(facts):
        return 0.0
    if act != (clause.weight > 0):
        return -1.0 if abs(clause.weight) > MILD else -0.3
    return 1.0 if act != (facts.common_sense > 0) else 0.2
