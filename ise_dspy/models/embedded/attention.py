"""Attention for a packed batch, in which sequences share prefixes and keep their own keys and values in pages.

With pages, a sequence takes only the memory that it needs, and none is padded to the length of another.

A long feed, which is part of a prompt, goes through torch's fused kernel. Short feeds, which are parts of replies,
attend to their shared prefix together and to their own pages apart, and the two results are merged by their softmax
totals. So a prefix is read once a step, however many replies continue it.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import NamedTuple

import torch
from torch.nn import functional

from ise_dspy.models.embedded.network import Feed

PAGE_TOKENS = 64
LONG_FEED_TOKENS = 24


@dataclass(eq=False)
class PagedSequence:
    prefix: torch.Tensor  # [layer, key or value, head, token, unit]
    pages: list[int] = field(default_factory=list)
    length: int = 0

    @property
    def prefix_length(self) -> int:
        return self.prefix.shape[3]


class Pages:
    """`store` is `[layer, key or value, page, head, token, unit]`. On a CPU, a page costs nothing until it is used."""

    def __init__(self, layers: int, heads: int, units: int, *, tokens: int, device: torch.device) -> None:
        self._free = list(range(tokens // PAGE_TOKENS + 1))
        self.store = torch.empty(layers, 2, len(self._free), heads, PAGE_TOKENS, units, device=device)

    def reserve(self, sequence: PagedSequence, tokens: int) -> None:
        while len(sequence.pages) * PAGE_TOKENS < sequence.length + tokens:
            if not self._free:
                self._grow()
            sequence.pages.append(heapq.heappop(self._free))  # Lowest first, which keeps the pages in use together.
            self.store[:, 1, sequence.pages[-1]] = 0  # An unused place's weight of zero would not cancel a NaN.

    def release(self, sequence: PagedSequence) -> None:
        while sequence.pages:
            heapq.heappush(self._free, sequence.pages.pop())

    def rows(self, sequence: PagedSequence, start: int, stop: int) -> torch.Tensor:
        """`[key or value, head, token]`: where some of a sequence's tokens are, in a layer seen as a list of rows."""
        _, _, size, heads, _, _ = self.store.shape
        tokens = torch.arange(start, stop)
        pages = torch.tensor(sequence.pages, dtype=torch.long)[tokens // PAGE_TOKENS]
        rows = (pages * heads + torch.arange(heads)[:, None]) * PAGE_TOKENS + tokens % PAGE_TOKENS
        return torch.stack([rows, rows + size * heads * PAGE_TOKENS]).to(self.store.device)

    def read(self, layer: int, rows: torch.Tensor) -> torch.Tensor:
        return self.store[layer].flatten(0, 3).index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def write(self, layer: int, rows: torch.Tensor, keys_and_values: torch.Tensor) -> None:
        self.store[layer].flatten(0, 3).index_copy_(0, rows.flatten(), keys_and_values.flatten(0, 2))

    def _grow(self) -> None:
        layers, _, size, *page = self.store.shape
        larger = self.store.new_empty(layers, 2, 2 * size, *page)
        larger[:, :, :size] = self.store
        self.store, self._free = larger, list(range(size, 2 * size))


class _Span(NamedTuple):
    """A feed's place among the step's tokens."""

    sequence: PagedSequence
    start: int
    size: int

    @property
    def tokens(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def is_long(self) -> bool:
        return self.size >= LONG_FEED_TOKENS


class Attention:
    """One step's attention. What is the same for every layer is worked out once, here."""

    def __init__(self, pages: Pages, feeds: Sequence[Feed], group: int) -> None:
        self._pages = pages
        starts = accumulate((len(feed.tokens) for feed in feeds), initial=0)
        spans = [_Span(feed.sequence, start, len(feed.tokens)) for feed, start in zip(feeds, starts, strict=False)]
        for sequence, _, size in spans:
            pages.reserve(sequence, size)
        self._new_rows = torch.cat([pages.rows(s, s.length, s.length + size) for s, _, size in spans], dim=-1)

        self._shared = []
        for (_, is_long), neighbours in groupby(spans, key=lambda span: (id(span.sequence.prefix), span.is_long)):
            alike = list(neighbours)
            if alike[0].sequence.prefix_length and not is_long:
                self._shared.append((alike[0].sequence.prefix, slice(alike[0].start, alike[-1].tokens.stop)))

        # Feeds of one token are swept together, page by page, unless most of the pages are others'.
        singles = {sequence: start for sequence, start, size in spans if size == 1}
        owned = [page for sequence in singles for page in sequence.pages]
        self._sweep = _Sweep(singles, pages.store.device) if owned and 3 * len(owned) > max(owned) else None
        self._apart = []
        for span in spans:
            if span.size > 1 or not self._sweep:
                past = span.sequence.length + (span.sequence.prefix_length if span.is_long else 0)
                future = pages.store.new_full((span.size, past + span.size), -torch.inf).triu(past + 1)
                rows = pages.rows(span.sequence, 0, span.sequence.length + span.size)
                self._apart.append((span, rows, future.repeat_interleave(group, dim=0)))

    def __call__(self, layer: int, queries: torch.Tensor, keys_and_values: torch.Tensor) -> torch.Tensor:
        """Store `keys_and_values[2, head, token, unit]`, and attend with scaled `queries[head, token, group, unit]`."""
        self._pages.write(layer, self._new_rows, keys_and_values)
        result, totals = torch.empty_like(queries), torch.empty_like(queries[..., :1])
        if sweep := self._sweep:
            result[:, sweep.tokens], totals[:, sweep.tokens] = sweep(queries, *self._pages.store[layer])
        for span, rows, future in self._apart:
            own, tokens = self._pages.read(layer, rows), span.tokens
            if span.is_long:
                keys, values = torch.cat([span.sequence.prefix[layer], own], dim=2).split(1)
                asked = queries[None, :, tokens].flatten(2, 3)
                fused = functional.scaled_dot_product_attention(asked, keys, values, future, scale=1.0)
                result[:, tokens] = fused[0].unflatten(1, (span.size, -1))
            else:
                result[:, tokens], totals[:, tokens] = _attend(queries[:, tokens], own, future)
        for prefix, tokens in self._shared:
            shared, shared_totals = _attend(queries[:, tokens], prefix[layer])
            result[:, tokens].lerp_(shared, (shared_totals - totals[:, tokens]).sigmoid_())
        return result


class _Sweep:
    """Attention of many sequences' one new token each to their own pages, in two products and with no copy."""

    def __init__(self, singles: dict[PagedSequence, int], device: torch.device) -> None:
        self._size = 1 + max(page for sequence in singles for page in sequence.pages)
        width = max(len(sequence.pages) for sequence in singles)
        owners = [0] * self._size
        for sequence, token in singles.items():
            for page in sequence.pages:
                owners[page] = token
        self.tokens = torch.tensor(list(singles.values()), device=device)
        self._owners = torch.tensor(owners, device=device)
        # Short rows of the table are filled with a spare page, one past the last.
        self._table = torch.tensor([s.pages + [self._size] * (width - len(s.pages)) for s in singles], device=device)
        newest = torch.tensor([sequence.length for sequence in singles], device=device)
        places = torch.arange(width * PAGE_TOKENS, device=device).view(width, 1, 1, PAGE_TOKENS)
        self._unused = places > newest.view(-1, 1, 1, 1, 1)

    def __call__(self, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        heads, _, group, units = queries.shape
        by_page = queries.new_zeros(self._size + 1, heads, group, PAGE_TOKENS)
        torch.matmul(queries.transpose(0, 1).index_select(0, self._owners), keys[: self._size].mT, out=by_page[:-1])
        scores = by_page[self._table].masked_fill_(self._unused, -torch.inf)  # [sequence, page, head, group, token]
        peaks = scores.amax((1, 4), keepdim=True)
        sums = scores.sub_(peaks).exp_().sum((1, 4), keepdim=True)
        by_page[self._table] = scores
        mixed = queries.new_zeros(self._size + 1, heads, group, units)
        torch.matmul(by_page[:-1], values[: self._size], out=mixed[:-1])
        result = mixed[self._table].sum(1) / sums[:, 0]
        return result.transpose(0, 1), (peaks + sums.log())[:, 0].transpose(0, 1)


def _attend(
    queries: torch.Tensor, keys_and_values: torch.Tensor, mask: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Softmax attention, and the logarithm of each softmax's total."""
    keys, values = keys_and_values
    scores = torch.bmm(queries.flatten(1, 2), keys.mT)
    if mask is not None:
        scores += mask
    weights = scores.softmax(-1)
    totals = scores.amax(-1) - weights.amax(-1).log()
    return torch.bmm(weights, values).view(queries.shape), totals.view(*queries.shape[:-1], 1)
