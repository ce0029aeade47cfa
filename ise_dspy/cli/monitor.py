from ise_dspy.cli.flags import Json, Log, User


def monitor(log: Log, user: User = None, as_json: Json = False) -> None:
    """Show a decision log by day, and say whether events have drifted from the compile's rows.

    Example: ise monitor decisions.db
    """
    from ise_dspy.evaluation.monitor import monitor
    from ise_dspy.reporting.console import print_json
    from ise_dspy.reporting.monitor import show_monitoring

    (print_json if as_json else show_monitoring)(monitor(log, user=user))
