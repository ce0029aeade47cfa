from typing import Annotated

import typer

from ise_dspy.cli.flags import Json, Log, User


def prune(
    log: Log,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Only those older than this, such as 90d.")
    ] = None,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Delete decisions and their feedback from a log, for good.

    Example: ise prune decisions.db --older-than 90d
    """
    from ise_dspy.reporting.console import print_json, say
    from ise_dspy.serving.prune import prune

    deleted = prune(log, older_than=older_than, user=user)
    print_json({"deleted": deleted}) if as_json else say(f"Deleted {deleted:,} decisions.")
