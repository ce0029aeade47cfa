"""A compiled deliberator, which decides whether a proactive assistant should speak up. See CARD.md.

import deliberator, dspy

dspy.configure(lm=dspy.LM(...))
verdict = deliberator.load()(scenario="Interview at 9 tomorrow; no alarm is set.")
verdict.decision, verdict.probability
"""

import json
from importlib.resources import files

from .adapter import BadReply
from .deliberator import Deliberation, Deliberator
from .serving import ServedStage, Serving
from .state import State

__all__ = ["BadReply", "Deliberation", "Deliberator", "load"]


def load() -> Deliberator:
    """A new `dspy.Module`, which runs on the LM that DSPy is configured with. What a screen settles needs none.

    A reply that is unusable after one repair raises `BadReply`, and an outage raises DSPy's `LMError`. Neither is
    ever an ABSTAIN.
    """
    stored = json.loads((files(__name__) / "state.json").read_bytes())
    state = State.model_validate(stored["deliberator"])
    module = state.build()
    for name, stage in state.stages.items():
        serving = Serving(**stored["models"]["gate" if name == module.gate else "target"])
        setattr(module, name, ServedStage(getattr(module, name), stage.signature, serving))
    return module
