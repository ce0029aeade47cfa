import logging
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import RUNNING, Flag, Program, with_flags

SERVER = (
    Flag("host", str, "HOST", "The address to listen on. The default is 127.0.0.1; beyond loopback, give a token."),
    Flag("port", int, "N", "The default is 8000, and 0 takes any free port."),
    Flag("token_env", str, "NAME", "The environment variable that holds the bearer token."),
    Flag("workers", int, "N", "Processes that share the port, the log and its limits. The default is 1."),
    Flag("log", str, "FILE|URL", "An SQLite file or a database's URL. The default is decisions.db in ISE_HOME."),
)
SERVICE = (
    Flag("cooldown", str, "TIME", "The least time between two interruptions of one user, such as 10m."),
    Flag("max_per_day", int, "N", "The most interruptions of one user in any 24 hours."),
    Flag("quiet_hours", str, "FROM-TO", "Hold all but urgent events in these local hours, such as 22:00-07:00."),
    Flag("timezone", str, "ZONE", "Of events that name none, such as Europe/Paris. The default is UTC."),
    Flag("repeat_window", str, "TIME", "Do not tell a user the same twice in this time. The default is 1h; 0 is off."),
    Flag("encoder", str, "NAME|none", "The sentence encoder that finds similar events. The default reads English."),
    Flag("log_text", bool, None, "Keep each scenario's text in the log, or do not."),
    Flag("explore", float, "X", "Act on this random share of ABSTAINs, so that feedback can show misses."),
    Flag("fallback", str, "screen|abstain", "What answers when the model does not. Without it, that is an error."),
    Flag("timeout", str, "SECONDS", "The longest wait for a verdict. The default is 30, or 300 for an embedded model."),
    Flag("max_daily_calls", int, "N", "The most requests to the model in a UTC day, over all who share the log."),
    Flag("max_daily_cost", float, "USD", "Likewise, the most that they may cost."),
    Flag("max_in_flight", int, "N", "The most decisions at the model at once. The default is 128."),
)


@with_flags(*SERVER, *SERVICE, *RUNNING)
def serve(
    program: Program,
    mcp: Annotated[bool, typer.Option("--mcp", help="Speak MCP on standard input and output, not HTTP.")] = False,
    **options: Any,
) -> None:
    """Answer decisions and take feedback, with holds for each user and a log.

    Example: ise serve program.json --log decisions.db --cooldown 10m --fallback screen
    """
    from ise_dspy.serving.serve import logger, serve

    logger.addHandler(handler := logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        serve(program, mcp=mcp, **options)
    finally:
        logger.removeHandler(handler)
