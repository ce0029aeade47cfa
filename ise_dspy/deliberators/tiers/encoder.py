"""A sentence encoder: texts that mean much the same get unit vectors with a high dot product."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Self

from ..stages.signature import Frozen
from .checkpoints import Checkpoint

if TYPE_CHECKING:
    import numpy as np

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CACHED_TEXTS = 20_000
BATCH = 32

_loading = threading.Lock()


class Encoder(Frozen):
    """A model on the Hugging Face Hub or in a folder. It loads on first use, once in a process, and is thread-safe.

    `revision` is the model's commit or, for a folder, the SHA-256 of its weights. `EncoderError` is raised if the
    model cannot be loaded.
    """

    name: str = ENGLISH
    revision: str | None = None

    def pinned(self) -> Self:
        """Load the model, and record exactly which one it is."""
        checkpoint = self._loaded().checkpoint
        return self.model_copy(update={"name": checkpoint.name, "revision": checkpoint.revision})

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """A unit vector for each text: the mean over all of its tokens, however many there are."""
        return self._loaded().encode(texts)

    def _loaded(self) -> _CachedModel:
        with _loading:
            return _load(self.name, self.revision)


class _CachedModel:
    """A loaded model and the vectors of the texts that it saw last. They are keyed by a hash, so no text is kept."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.tokenizer, self.network = checkpoint, *checkpoint.load()
        self.vectors: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self.lock = threading.Lock()

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        import numpy as np

        utf8 = [text.encode(errors="replace") for text in texts]  # The tokenizer refuses half of a surrogate pair.
        keys = [hashlib.sha256(text).digest() for text in utf8]
        with self.lock:
            found = {key: self.vectors[key] for key in keys if key in self.vectors}
        found |= self.compute({key: text.decode() for key, text in zip(keys, utf8, strict=True) if key not in found})
        with self.lock:
            for key, vector in found.items():
                self.vectors[key] = vector
                self.vectors.move_to_end(key)
            while len(self.vectors) > CACHED_TEXTS:
                self.vectors.popitem(last=False)
        return np.array([found[key] for key in keys])

    def compute(self, texts: dict[bytes, str]) -> dict[bytes, np.ndarray]:
        """A long text is read in windows. Windows of one length share a batch, so none needs padding."""
        import numpy as np

        by_length = defaultdict(list)
        for key, text in texts.items():
            first = self.tokenizer.encode(text)
            for window in (first, *first.overflowing):
                by_length[len(window)].append((key, window.ids))
        sums: dict[bytes, np.ndarray] = {}
        for windows in by_length.values():
            for start in range(0, len(windows), BATCH):
                keys, ids = zip(*windows[start : start + BATCH], strict=True)
                for key, states in zip(keys, self.network(np.array(ids, np.int64)), strict=True):
                    sums[key] = sums.get(key, 0) + states.sum(axis=0)
        return {key: total / np.linalg.norm(total) for key, total in sums.items()}


@cache
def _load(name: str, revision: str | None) -> _CachedModel:
    """A name and its pinned form share one copy of the model."""
    checkpoint = Checkpoint.find(name, revision)
    return _CachedModel(checkpoint) if revision else _load(checkpoint.name, checkpoint.revision)
