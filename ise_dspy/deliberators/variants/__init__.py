"""Every variant, by name."""

from ..deliberator import Deliberator
from .cognitive_tools import CognitiveTools
from .gated import Gated
from .ise import Compressed, Full, FullGrounded, FullScalar, NoChallenge
from .one_call import ChainOfThought, CognitivePrompting, Direct, Internalized, Minimal
from .reflection import Reflexion, SelfRefine

DEFAULT_VARIANT = "direct"

VARIANTS: dict[str, type[Deliberator]] = {
    "ise-internalized": Internalized,
    "ise-minimal": Minimal,
    "ise-full": Full,
    "ise-full-scalar": FullScalar,
    "ise-full-grounded": FullGrounded,
    "ise-no-challenge": NoChallenge,
    "ise-compressed": Compressed,
    "ise-gated": Gated,
    "direct": Direct,
    "cot": ChainOfThought,
    "self-refine": SelfRefine,
    "reflexion": Reflexion,
    "cognitive-prompting": CognitivePrompting,
    "cognitive-tools": CognitiveTools,
}
