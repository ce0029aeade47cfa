"""Cut a text into parts that can be judged alone, since a routine sentence outweighs an alarming one beside it."""

import re

from .terms import WORD

_SENTENCE_END = re.compile(r"[.!?]+(?:\s+|$)|[\n。！？]")
_CLAUSE_END = re.compile(
    r"[,:](?!\d)|[;()\[\]{}|—–，；：（）]|\s-+\s|但是|不过|而且|同时|另外"
    r"|\b(?:and|but|while|whilst|although|though|because|then|meanwhile|whereas|except)\b",
    re.IGNORECASE,
)
LONGEST_CLAUSE = 20  # Words. A longer one is also read in overlapping windows.
WINDOW, STEP = 14, 7


def clauses(text: str) -> list[str]:
    """Each sentence, and each of its clauses.

    >>> clauses("The wash is done, and the hose has split. Rain later.")
    ['The wash is done, and the hose has split', 'The wash is done', 'the hose has split', 'Rain later']
    """
    parts = []
    for sentence in _SENTENCE_END.split(text):
        parts.append(sentence)
        for clause in _CLAUSE_END.split(sentence):
            parts += [clause, *_windows(clause)]
    return list(dict.fromkeys(part.strip() for part in parts if WORD.search(part)))


def _windows(clause: str) -> list[str]:
    words = list(WORD.finditer(clause))
    if len(words) <= LONGEST_CLAUSE:
        return []
    windows = (words[start : start + WINDOW] for start in range(0, len(words) - STEP, STEP))
    return [clause[window[0].start() : window[-1].end()] for window in windows]
