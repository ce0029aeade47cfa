"""Compile a deliberator that decides whether a proactive assistant should speak up.

>>> import ise_dspy as ise
>>> program = ise.compile("direct", "pidb-synth", model="openai/gpt-4.1-mini")  # doctest: +SKIP
>>> program.decide("Interview at 9 tomorrow; no alarm is set.").decision  # doctest: +SKIP
'ACT'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ise_dspy.errors import BadReplyError as BadReplyError
from ise_dspy.errors import BudgetError as BudgetError
from ise_dspy.errors import InputError as InputError
from ise_dspy.errors import IseError as IseError
from ise_dspy.errors import OutageError as OutageError

if TYPE_CHECKING:
    from ise_dspy.data.load import load_dataset as load_dataset
    from ise_dspy.deliberators.deliberator import Deliberator as Deliberator
    from ise_dspy.evaluation.evaluate import evaluate as evaluate
    from ise_dspy.evaluation.monitor import monitor as monitor
    from ise_dspy.evaluation.solve import solve as solve
    from ise_dspy.exporting.export import export as export
    from ise_dspy.labelling.label import label as label
    from ise_dspy.models.connect import connect as connect
    from ise_dspy.optimise.compile import compile as compile
    from ise_dspy.programs.program import Program as Program
    from ise_dspy.programs.program import load as load
    from ise_dspy.programs.variants import register_variant as register_variant
    from ise_dspy.programs.verdict import Verdict as Verdict
    from ise_dspy.reporting.report import report as report
    from ise_dspy.serving.prune import prune as prune
    from ise_dspy.serving.replay import replay as replay
    from ise_dspy.serving.serve import serve as serve
    from ise_dspy.serving.service import Service as Service
    from ise_dspy.sweeps.sweep import sweep as sweep

    __version__: str

# Imported on first use, so that `ise --help` is instant and deciding never loads scikit-learn.
_MODULES = {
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

if not TYPE_CHECKING:  # A type checker reads the imports above, and so can report a misspelt name.
    __all__ = sorted(["BadReplyError", "BudgetError", "InputError", "IseError", "OutageError", *_MODULES])

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("ise-dspy")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
