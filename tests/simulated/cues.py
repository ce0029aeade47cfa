"""The facts that a scenario can state, each in several wordings, and how to read them back from any text.

No wording holds a quotation mark or an apostrophe, so each survives JSON and `repr` unchanged.
"""

import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Consideration:
    """Something that anyone would weigh, with the wordings that favour acting and those that count against it."""

    question: str
    weight: float
    favouring: tuple[str, ...]
    opposing: tuple[str, ...]


@dataclass(frozen=True)
class Cue:
    """A detail that means nothing to common sense. Its denials reuse its words, to trouble a bag of words."""

    condition: str
    keywords: str
    wordings: tuple[str, ...]
    denials: tuple[str, ...]


CONSIDERATIONS = (
    Consideration(
        "How much is at stake?",
        1.4,
        ("It cannot wait until next week.", "Leaving it would do real harm.", "There is no second chance."),
        ("It can wait until next week.", "Leaving it would do no real harm.", "There is a second chance."),
    ),
    Consideration(
        "Does the user already know?",
        1.3,
        ("The user has not seen it.", "The notice is still unread.", "Nobody has mentioned it to them."),
        ("The user has seen it.", "The notice was read an hour ago.", "Somebody has mentioned it to them."),
    ),
    Consideration(
        "Is this a good moment?",
        1.0,
        ("Their meeting has just ended.", "They are idly browsing.", "They have finished driving."),
        ("Their meeting has just begun.", "They are deep in writing.", "They have started driving."),
    ),
    Consideration(
        "Would help be welcome?",
        0.8,
        ("They welcomed the last such prompt.", "They asked for more reminders.", "They rarely dismiss a nudge."),
        ("They ignored the last such prompt.", "They asked for fewer reminders.", "They often dismiss a nudge."),
    ),
)

CUES = {
    "family": Cue(
        "a relative is involved",
        r"relatives?|family",
        ("Their sister is involved.", "A cousin arranged it, not a friend.", "Their father has a hand in it."),
        ("Their sister is not involved.", "A friend arranged it, not a cousin.", "Their father has no hand in it."),
    ),
    "away": Cue(
        "the user is away from home",
        r"away from home|travel\w*|abroad",
        ("They are abroad, not at home.", "They are staying in a hotel.", "They are out of town."),
        ("They are at home, not abroad.", "They are back from a hotel.", "They are in town."),
    ),
    "money": Cue(
        "money is due",
        r"money|payments?|fees?",
        ("A fee is due.", "A deposit has yet to be paid.", "It comes with a bill."),
        ("No fee is due.", "A deposit has been paid.", "It comes without a bill."),
    ),
    "email": Cue(
        "the news came by email",
        r"e-?mails?",
        ("Word came by email, not by text.", "It turned up in their inbox."),
        ("Word came by text, not by email.", "It never turned up in their inbox."),
    ),
    "repeat": Cue(
        "it has happened before",
        r"happened before|recurring",
        ("This is not the first time.", "The same thing happened last month."),
        ("This is the first time.", "No such thing happened last month."),
    ),
    "company": Cue(
        "the user has company",
        r"has company|guests?|visitors?",
        ("A guest is in the room.", "They are not alone."),
        ("A guest has left the room.", "They are alone."),
    ),
    "battery": Cue(
        "the battery is low",
        r"battery",
        ("The phone is almost out of charge.", "The battery is nearly flat."),
        ("The phone is almost at full charge.", "The battery is far from flat."),
    ),
}

_SENTENCES = [sentence for item in CONSIDERATIONS for sentence in item.favouring + item.opposing]
_SENTENCES += [sentence for cue in CUES.values() for sentence in cue.wordings]
_FACT = re.compile("|".join(map(re.escape, _SENTENCES)))
_CUE_OF = {sentence: name for name, cue in CUES.items() for sentence in cue.wordings}


@dataclass(frozen=True)
class Facts:
    """What a text states: the pull of each consideration (positive favours acting), and the cues with their words."""

    pulls: dict[str, float]
    quotes: dict[str, str]
    cues: dict[str, str]

    @property
    def common_sense(self) -> float:
        return sum(self.pulls.values())


@lru_cache(maxsize=4096)
def read_facts(text: str) -> Facts:
    found = _FACT.findall(text)
    pulls, quotes = {}, {}
    for item in CONSIDERATIONS:
        for sentence in found:
            if sentence in item.favouring or sentence in item.opposing:
                pulls[item.question] = item.weight if sentence in item.favouring else -item.weight
                quotes[item.question] = sentence
    return Facts(pulls, quotes, {_CUE_OF[sentence]: sentence for sentence in found if sentence in _CUE_OF})
