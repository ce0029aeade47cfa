"""Score how much a clause means danger, by kernel ridge regression on its sentence vector."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Self

from ..stages.signature import Frozen
from .clauses import clauses
from .danger_words import mentions
from .encoder import Encoder

if TYPE_CHECKING:
    import numpy as np

# The examples of danger score about 1, and routine ones -1. These were chosen on the development emergencies in
# benchmarks/, and on everyday's training rows.
DOUBTFUL, URGENT = -0.3, -0.15
LIKELY = 0.0  # What scores this much goes to the model, whatever the team's labels say.
ROUTINE = -0.65  # A lesser doubt is dropped below this team score, as for a clause that is in many ABSTAIN rows.
BIAS = -0.35  # The score of a clause that is like no example.
URGENT_WORDING, DOUBTFUL_WORDING = 0.3, 0.2
GAMMA = 1.5
MOST_CLAUSES = 500


def clauses_to_classify(text: str) -> list[str]:
    """Empty for a text so long that encoding its clauses would take seconds. It is checked in words alone."""
    return parts if len(parts := clauses(text)) <= MOST_CLAUSES else []


def doubtful(general: np.ndarray, team: np.ndarray) -> np.ndarray:
    return (general >= LIKELY) | ((general >= DOUBTFUL) & (team >= ROUTINE))


class ClauseClassifier(Frozen):
    """`examples` are the bundled examples' vectors, as base64 of one signed byte for each number.

    There are two sets of weights on them. `general` is fitted on the examples alone, and `team` also on the clauses
    that a team's labels show to be routine. No vector of the team's own text is kept.
    """

    encoder: Encoder
    examples: str
    general: tuple[float, ...]
    team: tuple[float, ...]

    @classmethod
    def unfitted(cls, encoder: Encoder, examples: Sequence[str]) -> Self:
        vectors, zeros = encoder.encode(examples), (0.0,) * len(examples)
        scaled = (vectors * 127 / abs(vectors).max(axis=1, keepdims=True)).round().astype("int8")
        return cls(encoder=encoder, examples=b64encode(scaled.tobytes()).decode(), general=zeros, team=zeros)

    def scores(self, clauses: Sequence[str]) -> np.ndarray:
        """A row of general scores, and a row of the team's."""
        import numpy as np

        kernel = self.kernel(self.encoder.encode(clauses))
        return np.array([self.general, self.team]) @ kernel.T + [self.offset(clause) for clause in clauses]

    def kernel(self, vectors: np.ndarray) -> np.ndarray:
        """The RBF kernel between these unit vectors and the examples'."""
        import numpy as np

        return np.exp(2 * GAMMA * (vectors @ _unpacked(self.examples, len(self.general)).T - 1))

    def offset(self, clause: str) -> float:
        """Listed wordings raise the score. In a language that the encoder cannot read, they settle it."""
        offset = BIAS + (DOUBTFUL_WORDING if mentions("doubtful", clause) else 0)
        if mentions("urgent", clause):
            offset += URGENT_WORDING if self.encoder.reads(clause) else 1
        return offset


@lru_cache(8)
def _unpacked(examples: str, count: int) -> np.ndarray:
    import numpy as np

    vectors = np.frombuffer(b64decode(examples), "int8").reshape(count, -1).astype("float32")
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
