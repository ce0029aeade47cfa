"""The readout's evidence: hidden states, pooled over the last message. docs/embedded.md says how they were chosen."""

import math

import torch

DEPTHS = (1 / 2, 2 / 3)
ENDING_TOKENS = 32
MAX_FEATURES = 3072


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
