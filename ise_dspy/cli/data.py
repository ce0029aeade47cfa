from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import DATA, DATA_HELP, DEFAULT_DATA, Json, with_flags


@with_flags(*DATA)
def data(
    data: Annotated[list[str], typer.Argument(help=DATA_HELP)] = DEFAULT_DATA, as_json: Json = False, **options: Any
) -> None:
    """Check labelled scenarios, and describe them.

    Example: ise data log.csv --scenario-column event --label-column spoke
    """
    from ise_dspy.data.options import DataOptions
    from ise_dspy.data.profile import profile
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.listings import show_profile

    (print_json if as_json else show_profile)(profile(data, DataOptions.of(options)))
