from typing import Annotated

import typer

from ise_dspy.cli.flags import Json, Log


def taste(
    log: Log,
    user: Annotated[str, typer.Option("--user", metavar="USER", help="Whose taste it is.")],
    clear: Annotated[
        str | None, typer.Option(metavar="ID|all", help="Let this kind of event, or all, be told again.")
    ] = None,
    encoder: Annotated[str | None, typer.Option(metavar="NAME|none", help="The service's, if it names one.")] = None,
    as_json: Json = False,
) -> None:
    """List the kinds of event that a user has quietened, or clear them.

    Example: ise taste decisions.db --user ada
    """
    import asyncio
    from contextlib import closing

    from ise_dspy.reporting.console import print_json, say, show_table
    from ise_dspy.serving import taste
    from ise_dspy.serving.log import Log
    from ise_dspy.serving.similarity import Similarity

    opened = Log(log, create=False)
    with closing(opened.database):
        if clear:
            cleared = asyncio.run(taste.clear(opened, Similarity(encoder), user, None if clear == "all" else clear))
            print_json(cleared) if as_json else say(f"{cleared.cleared:,} ratings no longer count towards this taste.")
            return
        kinds = asyncio.run(taste.list_kinds(opened, Similarity(encoder), user))
    if as_json:
        print_json({"quietened": kinds})
    elif kinds:
        rows = [[kind.id, kind.example or "(no text is logged)", kind.until.date(), kind.dismissals] for kind in kinds]
        show_table(["Id", "Latest dismissal", "Quiet until", "Dismissals"], rows, words=3)
    else:
        say(f"{user} has quietened nothing.")
