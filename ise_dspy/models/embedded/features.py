"""The readout's evidence: hidden states, pooled over the last message. docs/embedded.md says how they were chosen."""

import torch

DEPTHS = (0.5,)


def feature_layers(layers: int) -> list[int]:
    """The states to pool, each as the number of layers that it has passed through."""
    return sorted({round(depth * layers) for depth in DEPTHS})


def pool(states: torch.Tensor) -> list[float]:
    """Pool `states[token, layer, unit]` over its tokens. Five significant digits keep a cached reply small."""
    pooled = states.float().mean(0).flatten().nan_to_num(0.0, 0.0, 0.0)
    return [float(f"{value:.5g}") for value in pooled.tolist()]
