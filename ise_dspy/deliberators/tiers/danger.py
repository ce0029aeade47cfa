"""Whether any part of a text looks like danger to life, health, home or money."""

from ..stages.signature import Frozen
from .danger_words import mentions


class Danger(Frozen):
    def urgent(self, text: str) -> bool:
        """Whether the text should be told when there is no model to ask."""
        return mentions("urgent", text)
