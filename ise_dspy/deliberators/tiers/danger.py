"""Whether any part of a text looks like danger to life, health, home or money.

Two checks must both find nothing before a screen may keep silent: a list of wordings, and a classifier of each clause's
meaning. With no encoder there is only the list, so its `doubtful` words count too.
"""

from typing import NamedTuple

from ..stages.signature import Frozen
from .clauses import clauses
from .danger_meaning import DOUBTFUL, URGENT, ClauseClassifier
from .danger_words import mentions
from .encoder import Encoder


class Alarm(NamedTuple):
    """The `part` of a text that may be danger, so that a model must judge it. If `urgent`, it is told with no model."""

    part: str
    urgent: bool


class Danger(Frozen):
    """`routine` holds the contexts in which a team's labels show an urgent wording to need no telling.

    >>> Danger().check("The wash is done, and smoke is coming from the back.")
    Alarm(part='smoke', urgent=True)
    """

    routine: tuple[str, ...] = ()
    classifier: ClauseClassifier | None = None

    @property
    def encoder(self) -> Encoder | None:
        return self.classifier.encoder if self.classifier else None

    def in_words(self) -> "Danger":
        return Danger(routine=self.routine)

    def urgent(self, text: str) -> bool:
        """Whether the text should be told when there is no model to ask."""
        return (alarm := self.check(text)) is not None and alarm.urgent

    def check(self, text: str) -> Alarm | None:
        found = mentions("urgent", text)
        if self.classifier and (parts := clauses(text)):
            general, team = self.classifier.scores(parts)
            if general.max() >= DOUBTFUL:
                urgent = bool(team[general >= DOUBTFUL].max() >= URGENT)
                return Alarm(parts[(team if urgent else general).argmax()], urgent)
        elif unusual := [one for one in found if one.context not in self.routine]:
            return Alarm(unusual[0].phrase, urgent=True)
        else:
            found = found or mentions("doubtful", text)
        return Alarm(found[0].phrase, urgent=False) if found else None
