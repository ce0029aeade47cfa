"""What a compile's search tried and changed, for a terminal and a page alike."""

import difflib
import re
from collections.abc import Iterator

from ise_dspy.optimise.result import Effect, Result, SearchSummary, StageChange
from ise_dspy.reporting.figures import figure


def search_line(search: SearchSummary) -> str:
    counts = {"Rows that the teacher read": search.rows_read, "Mistakes shown to the teacher": search.mistakes_shown}
    known = "".join(f"{name}: {count:,}. " for name, count in counts.items() if count)
    return f"{known}Candidates tried: {search.tried:,}. The search ended because {search.ended}."


def finalist_table(result: Result) -> list[dict[str, str]]:
    """A recompile can keep the starting program over the finalist that won."""
    won = "best, but not used" if result.kept else "chosen"
    return [
        {
            "Finalist": one.name if place else "starting prompt",
            "Result": won if one.chosen else one.lost_because or "",
            "F1": figure(one.f1),
            "Rows not tuned on": f"{one.rows:,}",
            "Tokens a decision": f"{one.tokens:,.0f}",
        }
        for place, one in enumerate(result.finalists)
    ]


def effect_line(effect: Effect) -> str:
    counts = f"mended {effect.mended:,} and broke {effect.broke:,}"
    return f"Of {effect.rows:,} development rows that the search never saw, the new prompt {counts}."


def edits(change: StageChange) -> Iterator[tuple[bool, str, str]]:
    """Stretches of an instruction: whether each was kept, and its text before and after."""
    before, after = (re.split(r"(?<=[.!?]\s)|(?<=[。\n])", text) for text in (change.before, change.after))
    matcher = difflib.SequenceMatcher(None, [part.strip() for part in before], [part.strip() for part in after])
    for kind, old, old_end, new, new_end in matcher.get_opcodes():
        yield kind == "equal", "".join(before[old:old_end]), "".join(after[new:new_end])
