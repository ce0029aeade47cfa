"""The forward pass of transformers itself, for any architecture. It reuses prefixes, and runs one call at a time."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ise_dspy.models.embedded.network import CHUNK_TOKENS, Feed, feature_layers


@dataclass
class History:
    tokens: list[int]
    cache: Any = None


class StockNetwork:
    # Padding a batch is not safe for every kind of cache: sliding windows and recurrent states each count the pads.
    max_calls = 1
    max_tokens = 8000

    def __init__(self, model: Any) -> None:
        self._model = model

    def read_prefix(self, tokens: Sequence[int]) -> History:
        history = History([])
        for start in range(0, len(tokens), CHUNK_TOKENS):
            self.forward([Feed(history, tokens[start : start + CHUNK_TOKENS])])
        return history

    def open(self, prefix: History) -> History:
        return copy.deepcopy(prefix)

    def close(self, sequence: History) -> None:
        sequence.cache = None

    def forward(self, feeds: Sequence[Feed]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        (feed,) = feeds
        history = feed.sequence
        # A model that returns no cache reads everything again.
        tokens = [*history.tokens, *feed.tokens] if history.cache is None else feed.tokens
        output = self._model(
            input_ids=torch.tensor([tokens], device=self._model.device),
            cache=history.cache,
            use_cache=True,
            output_hidden_states=True,
            logits_to_keep=1,
        )
        history.tokens += feed.tokens
        history.cache = output.get("cache")
        layers = feature_layers(len(output.hidden_states) - 1)
        states = torch.stack([output.hidden_states[layer][0, -len(feed.tokens) :] for layer in layers], dim=1)
        return output.logits[:, -1], [states]

    def logits(self, rows: torch.Tensor, allowed: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [row[tokens] for row, tokens in zip(rows.float().cpu().numpy(), allowed, strict=True)]
