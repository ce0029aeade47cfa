"""The labelled scenarios that a program remembers, and the search for the nearest of them."""

import math
from collections import Counter
from functools import cached_property

from .records import fingerprint
from .stages.signature import Frozen
from .stages.speech import Label
from .tiers.terms import terms, tfidf

NEAREST = 3


class Case(Frozen):
    scenario: str
    label: Label
    group: int


class Memory(Frozen):
    """`kin` maps the fingerprint of each known row to its group, where that group has a case."""

    cases: tuple[Case, ...] = ()
    kin: dict[str, int] = {}

    def nearest(self, scenario: str) -> list[dict[str, str]]:
        """The most similar cases by TF-IDF cosine. A row is never shown itself or its group."""
        own_group, wanted = self.kin.get(fingerprint(scenario)), self._vector(scenario)
        ranked = sorted(
            (-sum(weight * vector.get(term, 0.0) for term, weight in wanted.items()), index)
            for index, vector in enumerate(self._vectors)
            if self.cases[index].group != own_group
        )
        return [self.cases[index].model_dump(exclude={"group"}) for _, index in ranked[:NEAREST]]

    @cached_property
    def _idf(self) -> dict[str, float]:
        seen_in = Counter(term for case in self.cases for term in set(terms(case.scenario)))
        return {term: 1 + math.log(len(self.cases) / count) for term, count in seen_in.items()}

    @cached_property
    def _vectors(self) -> list[dict[str, float]]:
        return [self._vector(case.scenario) for case in self.cases]

    def _vector(self, text: str) -> dict[str, float]:
        return tfidf(dict.fromkeys(terms(text), 1), self._idf)
