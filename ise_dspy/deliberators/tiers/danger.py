"""Whether any part of a text looks like danger to life, health, home or money.

Two checks must both find nothing before a screen may keep silent: a list of wordings, and a classifier of each clause's
meaning. With no encoder there is only the list, so its `doubtful` words count too.
"""

from typing import NamedTuple

from ..stages.signature import Frozen
from .danger_meaning import URGENT, ClauseClassifier, clauses_to_classify, doubtful
from .danger_words import Mention, mentions
from .encoder import Encoder

LONGEST_QUOTE = 160


class Alarm(NamedTuple):
    """The `part` of a text that may be danger, so that a model must judge it. If `urgent`, it is told with no model."""

    part: str
    urgent: bool


class Danger(Frozen):
    """`routine` holds the contexts in which a team's labels show a listed wording to need no telling.

    >>> Danger().check("The wash is done, and smoke is coming from the back.")
    Alarm(part='smoke', urgent=True)
    """

    routine: tuple[str, ...] = ()
    classifier: ClauseClassifier | None = None

    @property
    def encoder(self) -> Encoder | None:
        return self.classifier.encoder if self.classifier else None

    def without_classifier(self) -> "Danger":
        return Danger(routine=self.routine)

    def urgent(self, text: str) -> bool:
        """Whether the text should be told when there is no model to ask."""
        return (alarm := self.check(text)) is not None and alarm.urgent

    def check(self, text: str) -> Alarm | None:
        found = mentions("urgent", text)
        if self.classifier and (parts := clauses_to_classify(text)):
            general, team = self.classifier.scores(parts)
            if len(suspects := doubtful(general, team).nonzero()[0]):
                worst = suspects[team[suspects].argmax()]
                return Alarm(parts[worst][:LONGEST_QUOTE], urgent=bool(team[worst] >= URGENT))
        elif unusual := self._unusual(found):
            return Alarm(unusual[0].phrase, urgent=True)
        else:
            found = found or self._unusual(mentions("doubtful", text))
        return Alarm(found[0].phrase, urgent=False) if found else None

    def _unusual(self, found: list[Mention]) -> list[Mention]:
        return [one for one in found if one.context not in self.routine]
