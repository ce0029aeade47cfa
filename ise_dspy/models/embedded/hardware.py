"""Choose the device and the number type. Only a machine that may have a GPU imports torch to find out."""

import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Hardware:
    device: Literal["cpu", "cuda", "mps"]
    number_type: Literal["float32", "bfloat16"]


@cache
def detect_hardware() -> Hardware:
    """bfloat16 wherever there are instructions for it. Emulated, it is slower than float32."""
    if sys.platform == "darwin" or shutil.which("nvidia-smi") or shutil.which("rocm-smi"):
        import torch

        if torch.cuda.is_available():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return Hardware("cuda", "bfloat16" if native else "float32")
        if torch.backends.mps.is_available():
            return Hardware("mps", "float32")
    cpuinfo = Path("/proc/cpuinfo")
    flags = set(cpuinfo.read_text().split()) if cpuinfo.is_file() else set()
    return Hardware("cpu", "bfloat16" if flags & {"avx512_bf16", "amx_bf16"} else "float32")
