import logging
from typing import Annotated, Any

import typer

from ise_dspy.cli.flags import RUNNING, Flag, Program, with_flags

SERVING = (
    Flag("host", str, "HOST", "The address to listen on. The default is 127.0.0.1; beyond loopback, give a token."),
    Flag("port", int, "N", "The default is 8000, and 0 takes any free port."),
    Flag("token_env", str, "NAME", "The environment variable that holds the bearer token."),
    Flag("log", str, "FILE|URL", "An SQLite file or a database's URL. The default is decisions.db in ISE_HOME."),
    Flag("log_text", bool, None, "Keep each scenario's text in the log, or do not."),
    Flag("cooldown", str, "TIME", "The least time between two ACTs for one user, such as 10m."),
    Flag("max_per_day", int, "N", "The most ACTs for one user in a UTC day."),
    Flag("explore", float, "X", "Act on this random share of ABSTAINs, so that feedback can show misses."),
    Flag("fallback", str, "screen|abstain", "What answers when the model does not. Without it, that is an error."),
    Flag("timeout", str, "SECONDS", "The longest wait for a verdict. The default is 30, or 300 for an embedded model."),
    Flag("max_daily_calls", int, "N", "The most requests to the model in a UTC day, over all who share the log."),
    Flag("max_daily_cost", float, "USD", "Likewise, the most that they may cost."),
    Flag("max_in_flight", int, "N", "Refuse with 503 once this many decisions await the model. The default is 128."),
)


@with_flags(*SERVING, *RUNNING)
def serve(
    program: Program,
    mcp: Annotated[bool, typer.Option("--mcp", help="Speak MCP on standard input and output, not HTTP.")] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Answer decisions and take feedback, with limits for each user and a log.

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
