"""What the scheduler needs of a forward pass. `llama.py` has a fast one, and `stock.py` one for any model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

CHUNK_TOKENS = 384


@dataclass(frozen=True)
class Feed:
    """Tokens to append to a sequence, which is whatever the network's `open` returned."""

    sequence: Any
    tokens: Sequence[int]


class Network(Protocol):
    max_calls: int
    """The most calls that it is worth running at once."""
    max_tokens: int
    """How many tokens those calls may hold between them, not counting prefixes."""

    def read_prefix(self, tokens: Sequence[int]) -> Any:
        """Compute a prefix, for any number of sequences to continue."""

    def open(self, prefix: Any) -> Any:
        """Start a sequence after a prefix."""

    def close(self, sequence: Any) -> None:
        """Free a sequence's memory."""

    def forward(self, feeds: Sequence[Feed]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Give a row for each feed's last token, to pass to `logits`, and each feed's `states[token, layer, unit]`.

        After an error, no sequence has moved on.
        """

    def logits(self, rows: torch.Tensor, allowed: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each row, the logits of its allowed tokens."""
