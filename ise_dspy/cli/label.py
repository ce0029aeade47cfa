from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import DATA, RUNNING, DryRun, Flag, Json, with_flags

LABELLING = (
    Flag("out", Path, "FILE", "Where to write the rows with their labels. It may be the input."),
    Flag("program", str, "PROGRAM", "The program or variant that labels. With --model alone, it is direct."),
    Flag("ask", int, "N", "Ask a person about N rows: a random sample, and the most doubtful."),
    Flag("sheet", Path, "FILE", "Write the questions to a CSV or xlsx file, in place of asking in the terminal."),
    Flag("answers", Path, "FILE", "Merge a sheet that has been filled in."),
    Flag("limit", int, "N", "Let the model label at most N rows."),
)
COLUMNS = [flag for flag in DATA if flag.name in ("scenario_column", "label_column", "act_label", "group_column")]


@with_flags(*LABELLING, *COLUMNS, *RUNNING)
def label(
    events: Annotated[str, typer.Argument(help="A file of scenarios, of which none, some or all have labels.")],
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Label scenarios with a model and a person's answers, or find the doubtful labels among them.

    No model is called without --model or --program.

    Example: ise label events.jsonl --out labels.jsonl --model openai/gpt-4.1 --ask 100
    """
    from ise_dspy.labelling.label import Labelling, LabelOptions, run_labelling
    from ise_dspy.reporting.bars import Bars
    from ise_dspy.reporting.compiles import show_estimate
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.labels import show_labelling

    checked = LabelOptions.of(options | {"dry_run": dry_run})
    result = run_labelling(events, checked, progress=Bars())
    if as_json:
        print_json(result)
    elif isinstance(result, Labelling):
        show_labelling(result, checked)
    else:
        show_estimate(result)
