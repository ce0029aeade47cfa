"""Why a screen acted or kept silent, told in the scenario's own words."""

from collections.abc import Mapping

from .terms import WORD, as_written

TERMS_SHOWN = 3
STOP_WORDS = frozenset(
    WORD.findall(
        "a about after all also am an and any are as at be been before being but by can could d did do does for from "
        "had has have he her here him his how i if in into is it its just ll m may me more my no not of off on one or "
        "other our out over re s she should so some t than that the their them then there these they this those to up "
        "us user ve was we were what when where which while who will with would you your "
        "的 了 是 在 我 你 他 她 它 们 这 那 个 就 也 都 和 有 不 吗 呢 吧 啊 一"
    )
)


def telling_terms(pulls: Mapping[str, float]) -> tuple[str, ...]:
    """The terms that pull hardest, leaving out stop words, bare numbers, lone characters and repeats."""
    chosen: list[str] = []
    used = set(STOP_WORDS)
    for term in sorted((term for term in pulls if pulls[term] > 0), key=pulls.__getitem__, reverse=True):
        if len(term) > 1 and used.isdisjoint(words := term.split()) and term.strip("0123456789 "):
            chosen.append(as_written(term))
            used.update(words)
            if len(chosen) == TERMS_SHOWN:
                break
    return tuple(chosen)


def reason(acts: bool, terms: tuple[str, ...]) -> str:
    because = ", above all in " + ", ".join(f"“{term}”" for term in terms) if terms else ""
    return f"It is like the events that were labelled {'' if acts else 'not '}worth telling{because}."
