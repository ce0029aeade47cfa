"""One run of `ise label`: merge answers, let the model label the rest, ask a person, and say what was found."""

from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from pydantic import BaseModel, Field, model_validator

from ise_dspy.data.sources import each_source
from ise_dspy.data.tables import listed
from ise_dspy.errors import InputError, IseError
from ise_dspy.evaluation.batch import BatchOptions, check_apart, decide_each, failure_of
from ise_dspy.evaluation.progress import QUIET, Progress
from ise_dspy.keywords import LabelKeywords
from ise_dspy.labelling.file import LabelFile
from ise_dspy.labelling.findings import Agreement, Conflict, Suspect, agreement, conflicts, doubts, suspects
from ise_dspy.labelling.questions import RandomSample, choose
from ise_dspy.labelling.sheet import check_sheet, read_answers, write_sheet
from ise_dspy.labelling.table import LabelTable
from ise_dspy.labelling.terminal import ask_in_terminal
from ise_dspy.models.meter import Meter, Usage
from ise_dspy.optimise.estimate import Estimate, estimate_decisions
from ise_dspy.programs.program import Program, models_of, open_program
from ise_dspy.programs.roles import Models

GIVE_UP_AFTER = 20  # If this many rows fail from the very start, the rest would too.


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
    """The counts are of rows. Those that were `skipped`, for having no text, are in no other count."""

    out: Path | None
    rows: int
    act: int
    unlabelled: int
    skipped: int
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


def label(events: Any, **options: Unpack[LabelKeywords]) -> Labelling | Estimate:
    """Label events with a `model` or a `program`, `ask` a person about some, and write them all to `out`.

    `events` is anything that `load_dataset` takes, and the options are those of `ise label`. Questions are asked in
    the terminal, or written to a `sheet` that comes back as `answers`. A `dry_run` returns only an estimate.
    """
    return run_labelling(events, LabelOptions.of(options))


def run_labelling(events: Any, options: LabelOptions, progress: Progress = QUIET) -> Labelling | Estimate:
    _check_apart(events, options)
    program = open_program(options.program or "direct", options) if options.uses_a_model else None
    fields = tuple(program.module.record_fields) if program else ()
    table = LabelTable.read(events, options, fields)
    done = {key for key, copies in table.copies.items() if any(entry.model_label for entry in copies)}
    file = LabelFile(options.out, table, events, options, fields) if options.out else None
    answers = _merge(table, options.answers, options.act_label) if options.answers else 0
    table.share_model_labels()
    wanted = _for_the_model(table, done)[: options.limit] if program else []
    if options.dry_run:
        scenarios = [table.copies[key][0].scenario for key in wanted]
        return estimate_decisions(program, scenarios) if program else Estimate()

    meter, questions = Meter(options), []
    models = models_of(program, meter) if program and wanted else None
    if file:
        file.check()
        if options.sheet:
            check_sheet(options.sheet, table, options.act_label)
        try:
            if program and models:
                _ask_the_model(table, wanted, program, models, progress)
        finally:
            file.save(sample := RandomSample(table, options.seed))
    doubted = doubts(table, options.seed)
    if file and options.ask and (questions := choose(table, sample, doubted, options.ask)):
        file.save(sample)
        if options.sheet:
            write_sheet(options.sheet, table, questions)
        else:
            try:
                answers += ask_in_terminal(table, questions, partial(file.save_answers, sample))
            finally:
                file.save(sample)
    if len(questions) < options.ask:
        table.notices.append(f"Only {len(questions):,} rows were left to ask about.")

    sources = Counter(entry.source for entry in table.entries if entry.source)
    return Labelling(
        out=options.out,
        rows=len(table.entries),
        act=sum(entry.label == "ACT" for entry in table.entries),
        unlabelled=len(table.entries) - sources.total(),
        skipped=len(table.rows) - len(table.entries),
        label_sources=sources,
        random_sample=sum(entry.answered and entry.chance is not None for entry in table.entries),
        questions=len(questions),
        sheet=options.sheet if questions else None,
        answers=answers,
        agreement=agreement(table),
        suspects=suspects(table, doubted),
        conflicts=conflicts(table),
        warnings=table.notices,
        usage=meter.usage,
    )


def _check_apart(events: Any, options: LabelOptions) -> None:
    if options.out:
        check_apart(options.out, options.answers, options.program, options.policy, options.instructions)
    if options.out and options.sheet:
        check_apart(options.sheet, *each_source(events))
        if options.sheet.resolve() == options.out.resolve():
            raise InputError("--sheet and --out name one file. Give the sheet a name of its own.")


def _merge(table: LabelTable, sheet: Path, act_label: str | None) -> int:
    answers = read_answers(sheet, table, act_label)
    if unasked := sum(not entry.asked for entry in answers):
        fix = "If the sheet came from --ask, merge it into the --out file of that run."
        table.notices.append(f"{unasked:,} answers are not known to be of a random sample, so they only teach. {fix}")
    if changed := [entry.id for entry, answer in answers.items() if entry.answered and entry.label != answer]:
        table.notices.append(f"The answers changed {len(changed):,} labels that people gave: ids {listed(changed)}.")
    if not answers:
        table.notices.append(f"{sheet} holds no answer. Write ACT or ABSTAIN in its 'label' column, and save it.")
    for entry, answer in answers.items():
        entry.answer(answer)
    return len(answers)


def _for_the_model(table: LabelTable, done: set[str]) -> list[str]:
    """The keys of texts that lack a person's label, or are in the random sample, on which agreement is measured.

    Those `done` came with a model's label in the events. Labels in an earlier `out` may be another model's or policy's,
    so they are asked for again, and the cache makes a true repeat free. Keys are hashes, so their order is random,
    and a limit or a stop leaves a fair sample of the log.
    """
    return sorted(
        key
        for key, copies in table.copies.items()
        if key not in done and any(not entry.by_people or entry.asked == "random" for entry in copies)
    )


def _ask_the_model(table: LabelTable, keys: list[str], program: Program, models: Models, progress: Progress) -> None:
    failures: list[tuple[str, IseError]] = []
    results = decide_each(program, models, [(key, table.copies[key][0].scenario) for key in keys])
    with progress.task("Labelling", len(keys)) as advance, closing(results):
        for done, (key, result) in enumerate(results, 1):
            if isinstance(result, IseError):
                failures.append((table.copies[key][0].id, result))
            else:
                table.set_model_label(key, result.decision, round(result.probability, 4))
            if len(failures) == done == GIVE_UP_AFTER:
                raise failure_of(failures)
            advance()
    if failures and all(entry.label is None for entry in table.entries):
        raise failure_of(failures)
    if failures:
        table.notices.append(str(failure_of(failures)))
