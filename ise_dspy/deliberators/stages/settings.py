"""How a predictor is called, apart from its signature and its demos."""

from dataclasses import dataclass
from typing import Any

import dspy

from .phrases import PHRASES, Language
from .prompt import block
from .speech import Label


@dataclass(frozen=True)
class CallSettings:
    """The policy lives here, where no optimiser can rewrite it."""

    policy: str = ""
    language: Language = "en"
    logprobs: bool = True
    needs_logprobs: bool = False  # Whether a readout weighs them, so that a reply without them is no use.
    hint: Label | None = None  # The decision that a bootstrap steers to. It is no input, so it reaches no demo.

    def lm(self, given: dspy.BaseLM) -> Any:
        """What to call for the LM that DSPy chose. An export puts its own handling of faults in between."""
        return given

    @property
    def policy_text(self) -> str:
        return f"{PHRASES[self.language].policy}\n{block('policy', self.policy)}" if self.policy else ""

    @property
    def hint_text(self) -> str:
        return block("hint", PHRASES[self.language].hint.format(label=self.hint)) if self.hint else ""
