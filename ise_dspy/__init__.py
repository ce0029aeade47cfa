"""Compile a deliberator that decides whether a proactive assistant should speak up.

>>> import ise_dspy as ise
>>> program = ise.compile("direct", "pidb-synth", model="openai/gpt-4.1-mini")  # doctest: +SKIP
>>> program.decide("Interview at 9 tomorrow; no alarm is set.").decision  # doctest: +SKIP
'ACT'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ise_dspy.errors import BadReplyError, BudgetError, InputError, IseError, OutageError

if TYPE_CHECKING:
    from ise_dspy.data.load import load_dataset
    from ise_dspy.deliberators.deliberator import Deliberator
    from ise_dspy.evaluation.evaluate import evaluate
    from ise_dspy.evaluation.monitor import monitor
    from ise_dspy.evaluation.solve import solve
    from ise_dspy.exporting.export import export
    from ise_dspy.labelling.label import label
    from ise_dspy.models.connect import connect
    from ise_dspy.optimise.compile import compile
    from ise_dspy.programs.program import Program, load
    from ise_dspy.programs.variants import register_variant
    from ise_dspy.programs.verdict import Verdict
    from ise_dspy.reporting.report import report
    from ise_dspy.serving.prune import prune
    from ise_dspy.serving.replay import replay
    from ise_dspy.serving.serve import serve
    from ise_dspy.serving.service import Service
    from ise_dspy.sweeps.sweep import sweep

    __version__: str

__all__ = [
    "BadReplyError",
    "BudgetError",
    "Deliberator",
    "InputError",
    "IseError",
    "OutageError",
    "Program",
    "Service",
    "Verdict",
    "compile",
    "connect",
    "evaluate",
    "export",
    "label",
    "load",
    "load_dataset",
    "monitor",
    "prune",
    "register_variant",
    "replay",
    "report",
    "serve",
    "solve",
    "sweep",
]

# Imported on first use, so that `ise --help` is instant and deciding never loads scikit-learn.
_HOMES = {
    "Deliberator": "deliberators.deliberator",
    "Program": "programs.program",
    "Service": "serving.service",
    "Verdict": "programs.verdict",
    "compile": "optimise.compile",
    "connect": "models.connect",
    "evaluate": "evaluation.evaluate",
    "export": "exporting.export",
    "label": "labelling.label",
    "load": "programs.program",
    "load_dataset": "data.load",
    "monitor": "evaluation.monitor",
    "prune": "serving.prune",
    "register_variant": "programs.variants",
    "replay": "serving.replay",
    "report": "reporting.report",
    "serve": "serving.serve",
    "solve": "evaluation.solve",
    "sweep": "sweeps.sweep",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("ise-dspy")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
