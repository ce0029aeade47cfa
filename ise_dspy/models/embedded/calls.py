"""One call on its way through the network: what it has yet to feed, and what it has gathered."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ise_dspy.models.embedded.features import pool
from ise_dspy.models.embedded.prompts import Prompt
from ise_dspy.models.embedded.replies import FreeReply

EXPECTED_REPLY_TOKENS = 256


@dataclass(eq=False)
class Call:
    prompt: Prompt
    reply: FreeReply
    wants_features: bool
    done: Future[None] = field(default_factory=Future)
    abandoned: bool = False
    sequence: Any = None
    fed: int = 0
    hidden: list[float] = field(default_factory=list)
    _states: list[torch.Tensor] = field(default_factory=list)

    @property
    def unfed(self) -> list[int]:
        """Tokens that the grammar forced go in with the one before them, at no extra step."""
        return [*self.prompt.rest[self.fed :], *self.reply.tokens[max(self.fed - len(self.prompt.rest), 0) :]]

    @property
    def expected_tokens(self) -> int:
        """How many tokens of its own it is likely to keep in memory."""
        return len(self.prompt.rest) + max(min(self.reply.max_tokens, EXPECTED_REPLY_TOKENS), len(self.reply.tokens))

    def record(self, states: torch.Tensor) -> None:
        """Note that some tokens were fed, and pool the last message's states as soon as they are all there."""
        missing = self.prompt.message_length - self.fed
        self.fed += len(states)
        if self.wants_features and missing > 0:
            self._states.append(states[:missing])
            if len(states) >= missing:
                self.hidden = pool(torch.cat(self._states))
                self._states.clear()

    def choose(self, logits: np.ndarray) -> None:
        if not self.reply.finish_reason:  # A grammar can force a whole reply.
            self.reply.choose(logits)
