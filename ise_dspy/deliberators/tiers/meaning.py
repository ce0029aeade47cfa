"""The meaning tier: logistic regression on a sentence encoder's vector."""

from collections.abc import Sequence
from typing import Literal, Self

from .checkpoints import EncoderError
from .encoder import Encoder
from .tier import OutOfFold, Score, TextTier, Trainer


class Meaning(TextTier):
    name: Literal["meaning"] = "meaning"
    encoder: Encoder
    bias: float
    weights: tuple[float, ...]

    @classmethod
    def fit(cls, texts: Sequence[str], trainer: Trainer) -> tuple[Self, OutOfFold] | None:
        if trainer.encoder is None:
            return None
        fields, out_of_fold = trainer.dense(trainer.vectors)
        return cls(encoder=trainer.encoder, **fields), out_of_fold

    def score(self, given: str) -> Score:
        (vector,) = self.encoder.encode([given])
        if len(vector) != len(self.weights):
            raise EncoderError(f"This program's weights are not those of the encoder {self.encoder.name}.")
        return Score.of(self.bias + float(vector @ self.weights))
