"""What the scheduler needs of a forward pass. `llama.py` has a fast one, and `stock.py` one for any model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

CHUNK_TOKENS = 384
# Which hidden states a readout gets. docs/embedded.md says how they were chosen.
DEPTHS = (1 / 2, 2 / 3)
ENDING_TOKENS = 32
MAX_FEATURES = 3072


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


def feature_layers(layers: int) -> list[int]:
    """The states to pool, each as the number of layers that it has passed through."""
    return sorted({int(depth * layers) for depth in DEPTHS})


def pool(states: torch.Tensor) -> list[float]:
    """From `states[token, layer, unit]`: each layer's mean, then the deeper layer's mean over the message's ending.

    The ending often holds the proposed action, which the mean of a long scenario drowns.
    """
    states = states.float()
    pooled = torch.cat([states.mean(0).flatten(), states[-ENDING_TOKENS:, -1].mean(0)]).nan_to_num(0.0, 0.0, 0.0)
    # A wide model gives every second or third unit. That, and five digits, keep a cached reply small.
    return [float(f"{value:.5g}") for value in pooled[:: math.ceil(len(pooled) / MAX_FEATURES)].tolist()]
