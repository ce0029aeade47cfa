"""Help in sections, for the verbs that have too many flags to read as one list."""

from typing import Any

from ise_dspy.cli.flags import DATA, GATE, GOAL, INSTRUCTIONS, LIMITS, MODEL, TEACHER, WORDING, Flag
from ise_dspy.cli.verb import Verb


def _names(*flags: Flag) -> list[str]:
    return [flag.name for flag in flags]


# A flag goes under the first section that names it.
SECTIONS = {
    "Everyday options": [
        *("data", "model", "api_base", "out", "variant", "optimiser", "screen", "max_fpr", "policy", "limit"),
        *("max_cost", "dry_run", "verbose", "as_json", "help"),
    ],
    "The goal": _names(*GOAL),
    "The search": ["effort", "require_demos", "settings", "seed", *_names(*TEACHER)],
    "Reading the data": ["folds", *_names(*DATA)],
    "The model": [*_names(*MODEL), "hidden_states", "encoder", *_names(*GATE)],
    "Speed and spending": [*_names(*LIMITS), "scheduler"],
    "Wording": _names(*INSTRUCTIONS, *WORDING),
}


class Sectioned(Verb):
    """Typer groups options only in Rich's help, which is slow to start and draws boxes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        left = {one.name: record for one in parameters if (record := one.get_help_record(ctx))}
        arguments = [one.name for one in parameters if one.param_type_name == "argument"]
        for title, names in {"Arguments": arguments, **SECTIONS, "Other options": list(left)}.items():
            if records := [left.pop(name) for name in names if name in left]:
                with formatter.section(title):
                    formatter.write_dl(records)
