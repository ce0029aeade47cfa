"""A compiled deliberator, which decides whether a proactive assistant should speak up. See CARD.md.

import deliberator, dspy

dspy.configure(lm=dspy.LM(...))
verdict = deliberator.load()(scenario="Interview at 9 tomorrow; no alarm is set.")
verdict.decision, verdict.probability
"""

import json
from importlib.resources import files

import dspy

from .deliberation import Deliberation
from .deliberator import Deliberator
from .serving import ServedSettings, Serving
from .stages.adapter import BadReply
from .state import State
from .wrapper import wrapping

__all__ = ["BadReply", "Deliberation", "Deliberator", "load"]


def load(module: dspy.Module | None = None) -> Deliberator:
    """A new `dspy.Module`, which runs on the LM that DSPy is configured with. What a screen settles needs none.

    A program that was compiled from a `module` of your own needs that module again.

    A reply that is unusable after one repair raises `BadReply`, and an outage raises DSPy's `LMError`. Neither is
    ever an ABSTAIN.
    """
    stored = json.loads((files(__name__) / "state.json").read_bytes())
    state = State.model_validate(stored["deliberator"])
    if state.module and module is not None:
        state = state.with_kind(wrapping(module))
        if problem := state.mismatch():
            raise ValueError(f"This module is not the one that the program was compiled from: {problem}.")
    elif state.module:
        raise ValueError(f"An export holds none of your code. Give it with load({state.module}(...)).")
    built = state.build()
    target, gate = (Serving(**stored["models"][role]) for role in ("target", "gate"))
    built.call_settings = ServedSettings(**vars(built.call_settings), serving=target)
    for name in built.stages:
        stage = getattr(built, name)
        stage.settings = ServedSettings(**vars(stage.settings), serving=gate if name == built.gate else target)
    return built
