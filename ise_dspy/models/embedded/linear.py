"""The fastest matrix product that torch offers on this hardware without quantising anything."""

from collections.abc import Callable

import torch
from torch.nn import functional

Linear = Callable[[torch.Tensor], torch.Tensor]


def fuse(*layers: torch.nn.Linear, device: torch.device, dtype: torch.dtype) -> Linear:
    """One product, from float32 to float32, that gives the layers' outputs side by side."""
    weight = torch.cat([layer.weight for layer in layers])
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers]).to(device, dtype)
    if device.type == "cpu" and dtype == torch.float32 and _packs(weight):
        # FBGEMM keeps the weights as float16, laid out for its kernel, and multiplies in float32. For a few rows,
        # where reading the weights is the cost, that is three times as fast as `functional.linear`.
        packed = torch.ao.nn.quantized.dynamic.Linear(1, 1, dtype=torch.float16)
        packed.set_weight_bias(weight.float(), bias)
        return packed.forward
    weight = weight.to(device, dtype)
    return lambda rows: functional.linear(rows.to(dtype), weight, bias).float()


def _packs(weight: torch.Tensor) -> bool:
    """float16 holds a 16-bit checkpoint's weights to within 3e-8, but would round a float32 one's."""
    return (
        weight.dtype in (torch.bfloat16, torch.float16)
        and hasattr(torch.ao.nn, "quantized")
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )
