"""The embedded model as a DSPy engine. torch is imported at the first call, so a cached run never pays for it."""

from __future__ import annotations

import shutil
import sys
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ise_dspy.errors import missing_extra
from ise_dspy.models.embedded.checkpoint import Checkpoint, find_checkpoint
from ise_dspy.models.forks import renew_in_every_process

if TYPE_CHECKING:
    from dspy.lm15 import Request, Response

    from ise_dspy.models.embedded.runtime import Runtime

# Raise it whenever one request would give other evidence: cached replies and fitted readouts depend on it.
FEATURE_VERSION = 1

_loaded: dict[Checkpoint, Runtime] = {}


class _Loading:
    def renew(self) -> None:
        self.lock = threading.Lock()


renew_in_every_process(_loading := _Loading())


class EmbeddedEngine:
    """Runs `hf/OWNER/NAME` or `hf/./folder`. Calls from several threads share a batch.

    >>> lm = dspy.LM("smol", engine=EmbeddedEngine("hf/HuggingFaceTB/SmolLM2-135M-Instruct"))
    """

    supports_response_schema = True
    supported_params: ClassVar[set[str]] = {"response_format"}

    def __init__(self, name: str) -> None:
        if not all(find_spec(package) for package in ("torch", "transformers", "llguidance")):
            raise missing_extra("The embedded model", "local")
        self._checkpoint = find_checkpoint(name)
        self._device, self._dtype = _device_and_dtype()
        self.revision = self._checkpoint.revision
        self.identity = f"{name}@{self.revision}:{self._dtype}:features-{FEATURE_VERSION}"

    def complete(self, request: Request) -> Response:
        """Answer one request. Where its schema has a `decision`, `provider_data` holds the readout's evidence."""
        with _loading.lock:
            if self._checkpoint not in _loaded:
                from ise_dspy.models.embedded.runtime import Runtime

                _loaded[self._checkpoint] = Runtime(self._checkpoint, self._device, self._dtype)
        return _loaded[self._checkpoint].complete(request)


@cache
def _device_and_dtype() -> tuple[str, str]:
    """bfloat16 wherever there are instructions for it. Emulated, it is slower than float32."""
    if sys.platform == "darwin" or shutil.which("nvidia-smi") or shutil.which("rocm-smi"):
        import torch  # Only a machine that may have a GPU pays for the import.

        if torch.cuda.is_available():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return "cuda", "bfloat16" if native else "float32"
        if torch.backends.mps.is_available():
            return "mps", "float32"
    cpuinfo = Path("/proc/cpuinfo")
    flags = set(cpuinfo.read_text().split()) if cpuinfo.is_file() else set()
    return "cpu", "bfloat16" if flags & {"avx512_bf16", "amx_bf16"} else "float32"
