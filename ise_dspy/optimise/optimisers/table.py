"""Every optimiser, by name."""

from ise_dspy.errors import InputError, unknown_name
from ise_dspy.optimise.optimisers.base import Optimiser
from ise_dspy.optimise.optimisers.copro import Copro
from ise_dspy.optimise.optimisers.few_shot import Bootstrap, CalibrateOnly, Labeled, RandomSearch
from ise_dspy.optimise.optimisers.gepa import Gepa
from ise_dspy.optimise.optimisers.mipro import Mipro
from ise_dspy.optimise.optimisers.own import Own
from ise_dspy.optimise.optimisers.simba import Simba
from ise_dspy.optimise.options import Options

OPTIMISERS: dict[str, type[Optimiser]] = {
    "none": CalibrateOnly,
    "labeled": Labeled,
    "bootstrap": Bootstrap,
    "random-search": RandomSearch,
    "mipro": Mipro,
    "gepa": Gepa,
    "simba": Simba,
    "copro": Copro,
}


def optimiser_for(options: Options) -> Optimiser:
    """The optimiser at the chosen effort, with the user's own settings on top."""
    name, given = options.optimiser_name, options.optimiser
    if isinstance(given, str) and name not in OPTIMISERS:
        raise unknown_name("optimiser", name, OPTIMISERS)
    if not isinstance(given, str) and (isinstance(given, type) or not hasattr(given, "compile")):
        raise InputError("An optimiser is a name, or an object with `compile`, such as dspy.BootstrapFewShot(metric).")
    kind, own = (OPTIMISERS[name], {}) if isinstance(given, str) else (Own, {"optimiser": given})
    for setting in options.optimiser_settings.keys() - kind.model_fields.keys():
        if not kind.model_fields:
            raise InputError(f"The optimiser {name} has no settings, so {setting!r} does not apply.")
        raise unknown_name(f"{name} setting", setting, kind.model_fields)
    if options.require_demos and not kind.makes_demos:
        raise InputError(f"--require-demos needs an optimiser that makes demos, and {name} does not. Try bootstrap.")
    return kind.of({**kind.efforts.get(options.effort, {}), **options.optimiser_settings, **own})
