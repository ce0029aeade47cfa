"""The embedded model as a DSPy engine. torch is imported at the first call, so a cached run never pays for it."""

from __future__ import annotations

import threading
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar

from ise_dspy.errors import missing_extra
from ise_dspy.models.embedded.checkpoint import Checkpoint, find_checkpoint
from ise_dspy.models.embedded.hardware import detect_hardware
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
        self.name = name
        self._checkpoint = find_checkpoint(name)
        self._hardware = detect_hardware()
        self.revision = self._checkpoint.revision
        self.identity = f"{name}@{self.revision}:{self._hardware.number_type}:features-{FEATURE_VERSION}"

    def complete(self, request: Request) -> Response:
        """Answer one request. Where its schema has a `decision`, `provider_data` holds the readout's evidence."""
        with _loading.lock:
            if self._checkpoint not in _loaded:
                from ise_dspy.models.embedded.runtime import Runtime

                _loaded[self._checkpoint] = Runtime(self._checkpoint, self._hardware)
        return _loaded[self._checkpoint].complete(request)
