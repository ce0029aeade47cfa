"""Run the sentence encoder over a compile's rows, once, for the meaning tier and for the check for danger."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ise_dspy.deliberators.tiers.checkpoints import EncoderError
from ise_dspy.deliberators.tiers.encoder import Encoder, default_for
from ise_dspy.errors import InputError, missing_extra
from ise_dspy.fitting.danger import FlaggedClauses, general_classifier

NO_ENCODER = "none"
CHUNK = 64
MOST_THREADS = 8


class Encoded(NamedTuple):
    """Each row's vector, and those of its clauses that may be danger."""

    encoder: Encoder
    vectors: np.ndarray
    flagged: FlaggedClauses


def load_encoder(name: str | None, texts: Sequence[str]) -> Encoder | None:
    """With no name, the default for the texts' language."""
    name = name or default_for(texts)
    if name.lower() == NO_ENCODER:
        return None
    try:
        return Encoder(name=name).pinned()
    except EncoderError as error:
        lacks_torch = isinstance(error.__cause__, ImportError)
        problem = f"{missing_extra(f'The encoder {name}', 'local')}\n" if lacks_torch else f"{error} "
        raise InputError(f"{problem}For a screen of words alone, give --encoder none.") from None


def encode_rows(encoder: Encoder, texts: Sequence[str], advance: Callable[[], object] = lambda: None) -> Encoded:
    general = general_classifier(encoder).classifier

    def encode(start: int) -> tuple[np.ndarray, FlaggedClauses]:
        chunk = texts[start : start + CHUNK]
        found = encoder.encode(chunk), FlaggedClauses.among(chunk, start, general)
        for _ in chunk:
            advance()
        return found

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        vectors, flagged = zip(*pool.map(encode, range(0, len(texts), CHUNK)), strict=True)
    return Encoded(encoder, np.concatenate(vectors), FlaggedClauses(*map(np.concatenate, zip(*flagged, strict=True))))
