"""A reply as it is written: which tokens may come next, which one does, and when it has ended."""

import json
import re
from collections import defaultdict
from typing import Any, Literal

import numpy as np
from llguidance import LLTokenizer

from ise_dspy.errors import BadReplyError, IseError
from ise_dspy.models.embedded.grammar import Grammar

_STRING = re.compile(rb'"(?:[^"\\]|\\.)*("?)')
DECISION_KEY = b'"decision"'
DECISIONS = (b': "AC', b': "AB')  # What follows the key once it is clear whether ACT or ABSTAIN does.


class FreeReply:
    """Free text. Give `choose` the logits of the `allowed` tokens until there is a `finish_reason`."""

    def __init__(self, vocabulary: LLTokenizer, *, max_tokens: int, temperature: float, seed: int | None) -> None:
        self.tokens: list[int] = []
        self.allowed = np.arange(vocabulary.vocab_size)
        self.finish_reason: Literal["stop", "length"] | None = None
        self.decision_logit = 0.0
        self.max_tokens = max_tokens
        self._vocabulary = vocabulary
        self._temperature = temperature
        self._random = np.random.default_rng(None if seed is None else seed % 2**64)

    @property
    def text(self) -> str:
        return self._vocabulary.decode_str([t for t in self.tokens if not self._vocabulary.is_special_token(t)])

    def choose(self, logits: np.ndarray) -> None:
        token = self._sample(logits)
        if token in self._vocabulary.eos_tokens:
            self.finish_reason = "stop"
            return
        self.tokens.append(token)
        if len(self.tokens) >= self.max_tokens:
            self.finish_reason = "length"

    def _sample(self, logits: np.ndarray) -> int:
        best = logits.argmax()
        if not np.isfinite(logits[best]):
            raise IseError("The model's output is not a number. Check its weights, or choose another model.")
        if self._temperature > 0:
            totals = np.exp((logits - logits[best]).astype(float) / self._temperature).cumsum()
            best = totals.searchsorted(self._random.random() * totals[-1], side="right")
        return int(self.allowed[best])


class SchemaReply(FreeReply):
    """JSON that follows a grammar. The model is asked only where the grammar leaves a choice."""

    def __init__(
        self, vocabulary: LLTokenizer, grammar: Grammar, *, max_tokens: int, temperature: float, seed: int | None
    ) -> None:
        super().__init__(vocabulary, max_tokens=max_tokens, temperature=temperature, seed=seed)
        self._matcher = grammar.matcher.deep_copy()
        self._hurry_from = max_tokens - grammar.closing_tokens
        self._written = b""
        self._write([])

    def choose(self, logits: np.ndarray) -> None:
        token = self._sample(logits)
        self._note_decision(logits)
        self._write([token])

    def _write(self, tokens: list[int]) -> None:
        """Append the tokens, then all that the grammar forces, up to the next choice."""
        while True:
            room = self.max_tokens - len(self.tokens)
            self.tokens += tokens[:room]
            self._written += self._vocabulary.decode_bytes(tokens[:room])
            if not self._matcher.consume_tokens(tokens[:room]):
                raise BadReplyError(f"The reply left its schema: {self._matcher.get_error().splitlines()[0]}")
            if self._matcher.is_accepting() or len(tokens) >= room:
                self.finish_reason = "stop" if self._matcher.is_accepting() else "length"
                return
            tokens = self._matcher.compute_ff_tokens() or self._closer()
            if not tokens:
                mask = np.frombuffer(self._matcher.compute_logit_bias(), dtype=np.uint8)
                self.allowed = np.flatnonzero(mask[: self._vocabulary.vocab_size] > 0)
                if len(self.allowed) > 1:
                    return
                tokens = self.allowed.tolist()

    def _closer(self) -> list[int]:
        """When tokens run short, the token that ends the open string or list, if it may end here."""
        if len(self.tokens) < self._hurry_from:
            return []
        in_string = re.sub(rb"\\.", b"", self._written).count(b'"') % 2
        closer = self._vocabulary.greedy_tokenize('"' if in_string else "]")
        return closer if self._matcher.validate_tokens(closer) else []

    def _note_decision(self, logits: np.ndarray) -> None:
        """ACT and ABSTAIN share a letter, so more than one token may be able to settle it. The last such one does."""
        before, key, after = self._written.rpartition(DECISION_KEY)
        if not key or not DECISIONS[0][:-1].startswith(after) or not _is_top_level(before):
            return
        outcomes = [after + self._vocabulary.decode_bytes([token]) for token in self.allowed.tolist()]
        act, abstain = (logits[[outcome.startswith(decision) for outcome in outcomes]] for decision in DECISIONS)
        if len(act) and len(abstain):
            self.decision_logit = float(np.logaddexp.reduce(act) - np.logaddexp.reduce(abstain))


class UnrepeatingReply(SchemaReply):
    """For a small model, which would write one question five times: no phrase comes twice inside its lists.

    Other texts are left alone, since an answer may rightly repeat its reasoning.
    """

    PHRASE = 3  # Tokens.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._text: list[int] = []  # The tokens of the string that is open.
        self._followers: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        super().__init__(*args, **kwargs)

    def _sample(self, logits: np.ndarray) -> int:
        skeleton = _STRING.sub(lambda found: b"" if found[1] else b'"', self._written)
        in_a_list = skeleton.count(b"[") > skeleton.count(b"]")
        if not (in_a_list and skeleton.endswith(b'"')):
            self._text = []
            return super()._sample(logits)
        opening = tuple(self._text[1 - self.PHRASE :])
        repeats = np.isin(self.allowed, self._followers[opening])
        token = super()._sample(logits if repeats.all() else np.where(repeats, -np.inf, logits))
        piece = self._vocabulary.decode_bytes([token])
        self._text = [] if b'"' in piece else [*self._text, token]
        # Words only: a number or one Chinese character can be three tokens.
        if len(opening) == self.PHRASE - 1 and piece.strip().isalpha():
            self._followers[opening].append(token)
        return token


def _is_top_level(before_key: bytes) -> bool:
    try:
        json.loads(before_key + b'"": 0}')
    except ValueError:
        return False
    return True
