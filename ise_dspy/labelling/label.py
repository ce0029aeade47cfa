"""One run of `ise label`: merge answers, let the model label the rest, ask a person, and say what was found."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from ise_dspy.data.tables import listed
from ise_dspy.errors import InputError
from ise_dspy.evaluation.batch import BatchOptions, check_apart
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.labelling.doubts import doubts
from ise_dspy.labelling.draw import Draw
from ise_dspy.labelling.findings import Agreement, Conflict, Suspect, agreement, conflicts, suspects
from ise_dspy.labelling.ledger import Ledger
from ise_dspy.labelling.questions import Interview, choose
from ise_dspy.labelling.sheet import check_sheet, read_answers, write_sheet
from ise_dspy.labelling.store import Store
from ise_dspy.labelling.verdicts import ask_the_model, for_the_model
from ise_dspy.models.meter import Meter, Usage
from ise_dspy.optimise.estimate import Estimate, estimate_decisions
from ise_dspy.programs.program import Program, open_program


class LabelOptions(BatchOptions):
    out: Path | None = None
    program: str | Path | Program | None = None
    ask: int = Field(0, ge=0)
    sheet: Path | None = None
    answers: Path | None = None
    dry_run: bool = False

    @property
    def uses_a_model(self) -> bool:
        return self.model is not None or self.program is not None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.sheet and not self.ask:
            raise ValueError("--sheet holds the questions of --ask N, so give both; a filled sheet goes to --answers")
        if not self.out and not self.dry_run and (self.uses_a_model or self.ask or self.answers):
            raise ValueError("say where to write the labels, with --out FILE")
        if self.policy and not self.uses_a_model:
            raise ValueError("--policy is for a model to follow, so name one with --model")
        return self


class Labelling(BaseModel):
    """The counts are of rows, except that a text's copies are one of the `questions` and one of the `answers`."""

    out: Path | None
    rows: int
    act: int
    unlabelled: int
    label_sources: dict[str, int]
    random_sample: int
    questions: int
    sheet: Path | None
    answers: int
    agreement: Agreement | None
    suspects: list[Suspect]
    conflicts: list[Conflict]
    warnings: list[str]
    usage: Usage


def run_labelling(
    events: Any, options: LabelOptions, converse: Callable[[Interview], None], progress: Progress = QUIET
) -> Labelling | Estimate:
    """`converse` puts the questions to a person, where there is no sheet."""
    _check_apart(events, options)
    program = open_program(options.program or "direct", options) if options.uses_a_model else None
    fields = tuple(program.module.record_fields) if program else ()
    ledger = Ledger.read(events, options, fields)
    given = {text for text, copies in ledger.texts.items() if any(entry.model_label for entry in copies)}
    store = Store(options.out, ledger, events, options, fields) if options.out else None
    answers = _merge(ledger, options.answers, options.act_label) if options.answers else 0
    ledger.spread()
    wanted = for_the_model(ledger, given, options.limit) if program else []
    if options.dry_run:
        scenarios = [ledger.texts[text][0].scenario for text in wanted]
        return estimate_decisions(program, scenarios) if program else Estimate()

    meter, questions = Meter(options), []
    if store:
        store.check()
        if options.sheet:
            check_sheet(options.sheet, ledger, options.act_label)
        try:
            if program and wanted:
                ask_the_model(ledger, wanted, program, meter, progress)
        finally:
            store.save(draw := Draw(ledger, options.seed))
    doubted = doubts(ledger, options.seed)
    if store and options.ask and (questions := choose(ledger, draw, doubted, options.ask)):
        store.save(draw)
        if options.sheet:
            write_sheet(options.sheet, ledger, questions)
        else:
            interview = Interview(ledger, questions, lambda: store.save(draw), store.journal)
            try:
                converse(interview)
            finally:
                store.save(draw)
            answers += len(interview.answers)
    if len(questions) < options.ask:
        ledger.notices.append(f"Only {len(questions):,} rows were left to ask about.")

    sources = Counter(entry.source for entry in ledger.entries if entry.source)
    return Labelling(
        out=options.out,
        rows=len(ledger.entries),
        act=sum(entry.label == "ACT" for entry in ledger.entries),
        unlabelled=len(ledger.entries) - sources.total(),
        label_sources=sources,
        random_sample=sum(entry.source == "person" and entry.chance is not None for entry in ledger.entries),
        questions=len(questions),
        sheet=options.sheet if questions else None,
        answers=answers,
        agreement=agreement(ledger),
        suspects=suspects(ledger, doubted),
        conflicts=conflicts(ledger),
        warnings=ledger.notices,
        usage=meter.usage,
    )


def _check_apart(events: Any, options: LabelOptions) -> None:
    if options.out:
        check_apart(options.out, options.answers, options.program, options.policy, options.instructions)
    if options.out and options.sheet:
        check_apart(options.sheet, events)
        if options.sheet.resolve() == options.out.resolve():
            raise InputError("--sheet and --out name one file. Give the sheet a name of its own.")


def _merge(ledger: Ledger, sheet: Path, act_label: str | None) -> int:
    answers, changed = read_answers(sheet, ledger, act_label), []
    if unasked := sum(not any(entry.asked for entry in ledger.texts[text]) for text in answers):
        fix = "If the sheet came from --ask, merge it into the --out file of that run."
        ledger.notices.append(f"{unasked:,} answers are not known to be of a random sample, so they only teach. {fix}")
    for text, label in answers.items():
        changed += [entry.id for entry in ledger.texts[text] if entry.source == "person" and entry.label != label]
        ledger.give_answer(text, label)
    if changed:
        ledger.notices.append(f"The answers changed {len(changed):,} labels that people gave: ids {listed(changed)}.")
    if not answers:
        ledger.notices.append(f"{sheet} holds no answer. Write ACT or ABSTAIN in its 'label' column, and save it.")
    return len(answers)
