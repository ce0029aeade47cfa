"""A sentence encoder: texts that mean much the same get unit vectors with a high dot product."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Self

from ..stages.signature import Frozen
from .checkpoints import Checkpoint
from .recent import RecentTexts
from .terms import WORD

if TYPE_CHECKING:
    import numpy as np

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CACHED_TEXTS = 20_000
BATCH = 32
MOST_WINDOWS = 64  # Past this, they are taken at even steps through the text.
SAMPLE = 1000  # Texts from which the language is detected.
FOREIGN_SHARE = 0.12
# The commonest words of other languages in the Latin alphabet, where they are not English words too.
OTHER_LANGUAGES = frozenset(
    WORD.findall(
        "der das und ist nicht ein eine zu im le les et est une des du pas de la el que y en por una se "
        "il di che del da um uma para het een niet och att det og ikke yang nie bir"
    )
)

_loading = threading.Lock()
_is_english: RecentTexts[bool] = RecentTexts(CACHED_TEXTS)  # A service asks about the same past events again and again.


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
        """A unit vector for each text: the mean of its tokens, from its start to its end."""
        # Without its full stop, a sentence shares the cached vector of the same words as a clause.
        return self._loaded().encode([text.rstrip(".。") for text in texts])

    def reads(self, text: str) -> bool:
        """Whether it knows the text's language. An encoder that the user chose is trusted to."""
        if self.name != ENGLISH:
            return True
        if (english := _is_english.get(text)) is None:
            _is_english.put(text, english := default_for([text]) == ENGLISH)
        return english

    def _loaded(self) -> _CachedModel:
        with _loading:
            return _load(self.name, self.revision)


def default_for(texts: Sequence[str]) -> str:
    """The English encoder for English texts, and the multilingual one for any others.

    >>> default_for(["The parcel is at the door."]) == ENGLISH, default_for(["Das Paket ist da."]) == ENGLISH
    (True, False)
    """
    words = [word for text in texts[:: len(texts) // SAMPLE + 1] for word in WORD.findall(text.lower())]
    foreign = sum(not word.isascii() or word in OTHER_LANGUAGES for word in words)
    return MULTILINGUAL if foreign > FOREIGN_SHARE * len(words) else ENGLISH


class _CachedModel:
    """A loaded model, and the vectors of the texts that it saw last."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.tokenizer, self.network = checkpoint, *checkpoint.load()
        self.vectors: RecentTexts[np.ndarray] = RecentTexts(CACHED_TEXTS)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        import numpy as np

        found = {text: self.vectors.get(text) for text in texts}
        for text, vector in self.compute([text for text in found if found[text] is None]).items():
            self.vectors.put(text, vector)
            found[text] = vector
        return np.array([found[text] for text in texts])

    def compute(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """A long text is read in windows. Windows of one length share a batch, so none needs padding."""
        import numpy as np

        by_length = defaultdict(list)
        for text in texts:
            first = self.tokenizer.encode(text.encode(errors="replace").decode())  # It refuses a lone surrogate.
            for window in (first, *first.overflowing)[:: len(first.overflowing) // MOST_WINDOWS + 1]:
                by_length[len(window)].append((text, window.ids))
        sums: dict[str, np.ndarray] = {}
        for windows in by_length.values():
            for start in range(0, len(windows), BATCH):
                sources, ids = zip(*windows[start : start + BATCH], strict=True)
                for text, states in zip(sources, self.network(np.array(ids, np.int64)), strict=True):
                    sums[text] = sums.get(text, 0) + states.sum(axis=0)
        return {text: total / np.linalg.norm(total) for text, total in sums.items()}


@cache
def _load(name: str, revision: str | None) -> _CachedModel:
    """A name and its pinned form share one copy of the model."""
    checkpoint = Checkpoint.find(name, revision)
    return _CachedModel(checkpoint) if revision else _load(checkpoint.name, checkpoint.revision)
