"""Show in a terminal what a run of `ise label` did and found."""

import shlex

from ise_dspy.labelling.label import Labelling, LabelOptions
from ise_dspy.reporting.console import heading, say, show_notes, show_table
from ise_dspy.reporting.figures import figure, shortened, some, usage_line

MAX_SHOWN = 20
WIDTH = 70


def show_labelling(result: Labelling, options: LabelOptions) -> None:
    counts = [f"{count:,} by {source}" for source, count in result.label_sources.items()]
    counts += [f"{result.unlabelled:,} unlabelled"] if result.unlabelled else []
    say(f"{f'Wrote {result.out}: ' if result.out else ''}{result.rows:,} rows, {result.act:,} of them ACT.", "bold")
    say(f"Labels: {', '.join(counts)}." + (f" Answers in this run: {result.answers:,}." if result.answers else ""))
    if found := result.agreement:
        say(
            f"The model's agreement with people is {figure(found.rate, found.interval)}, on {found.rows:,} random "
            f"answers. About {found.answers_to_halve:,} more would halve that interval, which takes "
            f"--ask {2 * found.answers_to_halve}."
        )
    if result.conflicts:
        heading(f"Texts whose copies have both labels: {len(result.conflicts):,}")
        rows = [[some(one.act), some(one.abstain), shortened(one.scenario, WIDTH)] for one in result.conflicts]
        _show_first(["ACT", "ABSTAIN", "Scenario"], rows, words=3)
    if result.suspects and not (result.questions or result.answers):
        heading("The labels most likely to be wrong")
        rows = [
            [one.id, one.label, one.label_source, shortened(one.scenario, WIDTH), f"{one.doubt:.2f}"]
            for one in result.suspects
        ]
        _show_first(["Id", "Label", "By", "Scenario", "Doubt"], rows, words=4)
    show_notes(result.warnings, [])
    say()
    if options.uses_a_model:
        say(usage_line(result.usage), "dim")
    say(_next_step(result, options))


def _next_step(result: Labelling, options: LabelOptions) -> str:
    out = shlex.quote(str(result.out or "FILE"))
    columns = [("scenario", name) for name in options.scenario_column if options.scenario_column != ("scenario",)]
    columns += [("group", options.group_column)] if options.group_column else []
    flags = "".join(f" --{role}-column {shlex.quote(name)}" for role, name in columns)
    again = f"ise label {out} --out {out}{flags}"
    if result.sheet:
        sheet = shlex.quote(str(result.sheet))
        return f"{sheet} has {result.questions:,} questions. Fill in its labels, then: {again} --answers {sheet}"
    if result.questions and not result.answers:
        return "No question was answered. Away from a terminal, add --sheet FILE to write them to a spreadsheet."
    if not result.label_sources:
        return "To label the rows, add --model MODEL, --ask N or both."
    if "model" in result.label_sources and not result.random_sample:
        return f"Only people's answers can show how good the model's labels are: {again} --ask 100"
    if not result.out:
        return "To check labels again, add --out FILE --ask N."
    skip = " --skip-unlabelled" if result.unlabelled else ""
    return f"Next: ise compile direct --data {out}{flags}{skip} --model MODEL --screen --out program.json"


def _show_first(headers: list[str], rows: list[list[str]], words: int) -> None:
    show_table(headers, rows[:MAX_SHOWN], words=words)
    if len(rows) > MAX_SHOWN:
        say(f"--json lists {len(rows) - MAX_SHOWN:,} more.")
