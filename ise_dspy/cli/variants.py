from ise_dspy.cli.flags import Json


def variants(as_json: Json = False) -> None:
    """List the deliberators, with their calls and export formats."""
    from ise_dspy.programs.variants import summaries
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.listings import show_variants

    (print_json if as_json else show_variants)(summaries())
