from pathlib import Path
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import RUNNING, SCENARIO, Data, DryRun, Flag, Json, Program, with_flags
from ise_dspy.cli.serve import SERVICE

COLUMNS = (
    Flag("user_column", str, "NAME", "Whose event it is. The default is user."),
    Flag("time_column", str, "NAME", "When it happened: a date and time, or Unix time. The default is time."),
    *SCENARIO,
    Flag("label_column", str, "NAME", "Labels, if there are any, are fed back as ratings of what was told."),
    Flag("act_label", str, "VALUE", "The label that means ACT, where it is not ACT, yes, true, 1 or 是."),
    Flag("limit", int, "N", "Replay only the first N events."),
)


@with_flags(*COLUMNS, *SERVICE, *RUNNING)
def replay(
    program: Program,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(metavar="PAGE.html", help="Also write a page with each user's days as timelines.")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run past events through the service on their own clock, to see what its holds would do.

    Example: ise replay program.json --data events.csv --cooldown 10m --quiet-hours 22:00-07:00
    """
    from ise_dspy.reporting.bars import Bars
    from ise_dspy.reporting.compiles import show_estimate
    from ise_dspy.reporting.console import print_json, say
    from ise_dspy.reporting.replay import show_replay
    from ise_dspy.serving.past_events import ReplayOptions
    from ise_dspy.serving.replay import estimate_replay, run_replay

    checked = ReplayOptions.of(options)
    if dry_run:
        (print_json if as_json else show_estimate)(estimate_replay(program, data, checked))
    else:
        (print_json if as_json else show_replay)(run_replay(program, data, checked, Bars(), out))
        if out and not as_json:
            say(f"The page is {out}.")
