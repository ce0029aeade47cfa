"""Let a program label the texts that need it."""

from collections.abc import Iterable
from contextlib import closing

from ise_dspy.errors import IseError
from ise_dspy.evaluation.batch import decide_each, failure_of
from ise_dspy.evaluation.progress import Progress
from ise_dspy.labelling.table import LabelTable
from ise_dspy.programs.program import Program
from ise_dspy.programs.roles import Models

GIVE_UP_AFTER = 20  # Failures in a row from the start.


def for_the_model(table: LabelTable, given: set[str], limit: int | None) -> list[str]:
    """Unlabelled texts, and random answers to compare it with, but for those that the events had `given` to a model.

    Labels in an earlier `out` may be another model's or policy's, so they are asked for again; the cache makes a true
    repeat free. The order is that of the fingerprints, so a limit or a stop leaves a fair part of the log.
    """
    return sorted(
        text
        for text, copies in table.texts.items()
        if text not in given and any(not entry.by_people or entry.asked == "random" for entry in copies)
    )[:limit]


def ask_the_model(
    table: LabelTable, texts: Iterable[str], program: Program, models: Models, progress: Progress
) -> None:
    inputs = [(text, table.texts[text][0].scenario) for text in texts]
    failures: list[tuple[str, IseError]] = []
    results = decide_each(program, models, inputs)
    with progress.task("Labelling", len(inputs)) as advance, closing(results):
        for done, (text, result) in enumerate(results, 1):
            if isinstance(result, IseError):
                failures.append((table.texts[text][0].id, result))
            else:
                table.set_model_label(text, result.decision, round(result.probability, 4))
            if len(failures) == done == GIVE_UP_AFTER:
                raise failure_of(failures)
            advance()
    if failures and all(entry.label is None for entry in table.entries):
        raise failure_of(failures)
    if failures:
        table.notices.append(str(failure_of(failures)))
