"""The flags that verbs share. Each is a field of the options, which holds its default and checks its value."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

Program = Annotated[str, typer.Argument(help="A program file, or a variant's name for its untuned form.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Log = Annotated[str, typer.Argument(help="A decision log: its file, or its database's URL.")]
User = Annotated[str | None, typer.Option("--user", metavar="USER", help="Only this user's decisions.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Print the full tables after the summary.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Make no call; print the expected and greatest cost.")]
DATA_HELP = (
    "A file, a folder, a decision log, hf:OWNER/NAME, contextagentbench[:DIR], proactivebench[:DIR], "
    "huixiangdou[:DIR], email-intent[:DIR], or one of ours: everyday, pidb-synth or pidb-synth-zh. "
    "Repeat it to join several."
)
Data = Annotated[list[str], typer.Option("--data", metavar="DATA", help=DATA_HELP)]
DEFAULT_DATA = ["pidb-synth"]


class Flag(NamedTuple):
    name: str
    type: Any
    metavar: str | None
    help: str


MODEL = (
    Flag(
        "model",
        str,
        "MODEL",
        "hf/OWNER/NAME or PROVIDER/NAME. Default: the program's, ISE_MODEL or, to compile, a small embedded one.",
    ),
    Flag("api_base", str, "URL", "The address of a chat-completions server, with --model openai/NAME."),
    Flag("api_key_env", str, "NAME", "The environment variable that holds the key."),
    Flag("temperature", float, "X", "The sampling temperature."),
    Flag("max_tokens", int, "N", "The most tokens in a reply, hidden reasoning included."),
    Flag("thinking", bool, None, "Switch the provider's hidden reasoning on or off."),
    Flag("price", str, "IN,OUT", "US dollars per million input and output tokens."),
    Flag("request_timeout", float, "SECONDS", "How long to wait for one reply."),
    Flag("seed", int, "N", "The seed of searching and sampling. It never moves the split."),
)
LIMITS = (
    Flag("cache", bool, None, "Use the disk cache of replies, or do not."),
    Flag("threads", int, "N", "Requests in flight at once."),
    Flag("max_calls", int, "N", "Stop before sending more requests than this."),
    Flag("max_cost", float, "USD", "Stop before spending more than this."),
    Flag("rpm", float, "N", "The most requests a minute."),
    Flag("retry_for", float, "SECONDS", "Retry a failing request for this long, in place of ten attempts."),
)
WORDING = (
    Flag("policy", Path, "FILE", "House rules that every call sees, and no optimiser rewrites."),
    Flag("signatures", Path, "DIR", "A folder of signature files that reword ours."),
    Flag("language", str, "en|zh", "The language of the prompts."),
    Flag("max_steps", int, "N", "The most tools that the cognitive tools loop may use."),
)
INSTRUCTIONS = (Flag("instructions", Path, "FILE", "Your own prompt, as the deciding call's starting point."),)
SCENARIO = (Flag("scenario_column", list[str], "NAME", "The scenario's column. Repeat it to join several."),)
DATA = (
    *SCENARIO,
    Flag("label_column", str, "NAME", "The label's column."),
    Flag("act_label", str, "VALUE", "The label that means ACT, where it is not ACT, yes, true, 1 or 是."),
    Flag("skip_unlabelled", bool, None, "Leave out the rows that have no label, in place of refusing them."),
    Flag("group_column", str, "NAME", "Rows with one value here share a split."),
    Flag("time_column", str, "NAME", "Split by time: the newest rows are the test."),
    Flag("limit", int, "N", "Sample this many rows in all, weighted to keep the true share of ACT."),
    Flag("split_seed", int, "N", "The seed of the split and of --limit."),
)
GOAL = (
    Flag("max_fpr", float, "X", "The highest share of should-abstain scenarios in which it may act."),
    Flag("min_recall", float, "X", "The lowest share of should-act scenarios in which it must act."),
    Flag("min_precision", float, "X", "The lowest share of its ACTs that must be right."),
    Flag("false_alarm_cost", float, "X", "Seek the least cost, not the best F1. A false alarm costs X missed ACTs."),
    Flag(
        "confidence", float, "X", "Keep the caps on new rows with this confidence. Default: 0.9. 0.5 aims at the cap."
    ),
    Flag("max_mean_calls", float, "X", "With a screen or a gate: the most calls a decision. 0 needs no model."),
    Flag("gate_tolerance", float, "X", "With a screen or a gate: the F1 that may be given up for fewer calls."),
)


def _connection(role: str) -> tuple[Flag, ...]:
    return (
        Flag(f"{role}_api_base", str, "URL", f"The {role}'s server. Default: the target's, if they share a provider."),
        Flag(f"{role}_api_key_env", str, "NAME", f"The environment variable that holds the {role}'s key."),
        Flag(f"{role}_price", str, "IN,OUT", f"The {role}'s price, as --price."),
    )


GATE = (Flag("gate_model", str, "MODEL", "Another model for the first look of ise-gated."), *_connection("gate"))
TEACHER = (
    Flag("teacher", str, "MODEL", "A stronger model to propose instructions and demos."),
    *_connection("teacher"),
)
RUNNING = (*MODEL, *GATE, *LIMITS, *WORDING, *INSTRUCTIONS)


def with_flags(*flags: Flag) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add flags to a verb. Those that the user gave reach it as its `**options`."""

    def decorate(verb: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(verb)
        def run(**arguments: Any) -> None:
            given = {flag.name: arguments.pop(flag.name) for flag in flags}
            verb(**arguments, **{name: value for name, value in given.items() if value not in (None, [])})

        own = [part for part in inspect.signature(verb).parameters.values() if part.name != "options"]
        run.__signature__ = inspect.Signature([*own, *map(_parameter, flags)])  # type: ignore[attr-defined]
        return run

    return decorate


def _parameter(flag: Flag) -> inspect.Parameter:
    names = [f"--{flag.name}/--no-{flag.name}"] if flag.type == list[bool] else []  # Typer pairs only a plain bool.
    option = typer.Option(*names, metavar=flag.metavar, help=flag.help, show_default=False)
    annotation = Annotated[flag.type | None, option]  # type: ignore[name-defined]
    return inspect.Parameter(flag.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
