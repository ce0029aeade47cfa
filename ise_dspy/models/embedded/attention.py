"""Attention for a packed batch, in which sequences share prefixes and keep their own keys and values in pages.

A token attends to its prefix and to its own sequence separately, and the two results are merged by their softmax
totals. So a prefix is stored once and read once a step, and no sequence is padded to the length of another.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby

import torch

from ise_dspy.models.embedded.network import Feed

PAGE_TOKENS = 64
TILE_TOKENS = 96  # Queries to a product, so that their scores stay in the processor's cache.


@dataclass(eq=False)
class PagedSequence:
    prefix: torch.Tensor  # [layer, key or value, head, token, unit]
    pages: list[int] = field(default_factory=list)
    length: int = 0


class Pages:
    """For each layer, `[page, head, token, unit]` of keys and of values. It grows on demand."""

    def __init__(self, layers: int, heads: int, units: int, device: torch.device) -> None:
        self.keys, self.values = (
            [torch.zeros(0, heads, PAGE_TOKENS, units, device=device) for _ in range(layers)] for _ in range(2)
        )
        self._free: list[int] = []

    def reserve(self, sequence: PagedSequence, tokens: int) -> None:
        while len(sequence.pages) * PAGE_TOKENS < sequence.length + tokens:
            if not self._free:
                self._grow()
            sequence.pages.append(heapq.heappop(self._free))  # Lowest first, which keeps the pages in use together.

    def release(self, sequence: PagedSequence) -> None:
        # Unused places get a weight of zero, which would not cancel a NaN that was left there.
        for values in self.values:
            values[sequence.pages] = 0
        while sequence.pages:
            heapq.heappush(self._free, sequence.pages.pop())

    def rows(self, sequence: PagedSequence, start: int, stop: int) -> torch.Tensor:
        """`[head, token]`: where some of a sequence's tokens are, in a layer's pages seen as a list of rows."""
        heads, tokens = self.keys[0].shape[1], torch.arange(start, stop)
        pages = torch.tensor(sequence.pages, dtype=torch.long)[tokens // PAGE_TOKENS]
        rows = (pages * heads + torch.arange(heads)[:, None]) * PAGE_TOKENS + tokens % PAGE_TOKENS
        return rows.to(self.keys[0].device)

    def read(self, layer: int, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The keys and the values at `rows`, each `[head, token, unit]`."""
        keys, values = (
            store[layer].flatten(0, 2).index_select(0, rows.flatten()).unflatten(0, rows.shape)
            for store in (self.keys, self.values)
        )
        return keys, values

    def _grow(self) -> None:
        size = len(self.values[-1])
        more = max(16, size // 4)
        for store in (self.keys, self.values):
            for layer, pages in enumerate(store):
                store[layer] = torch.cat([pages[:size], pages.new_zeros(more, *pages.shape[1:])])
        self._free = list(range(size, size + more))


class Attention:
    """One step's attention. What is the same for every layer is worked out once, here."""

    def __init__(self, pages: Pages, feeds: Sequence[Feed], group: int) -> None:
        self._pages = pages
        device = pages.keys[0].device
        stops = list(accumulate(len(feed.tokens) for feed in feeds))
        spans = [(feed.sequence, stop - len(feed.tokens), stop) for feed, stop in zip(feeds, stops, strict=True)]
        for sequence, start, stop in spans:
            pages.reserve(sequence, stop - start)
        self._new_rows = torch.cat([pages.rows(s, s.length, s.length + stop - start) for s, start, stop in spans], 1)

        self._tiles = []
        for _, neighbours in groupby(spans, key=lambda span: id(span[0].prefix)):
            sequences, starts, ends = zip(*neighbours, strict=True)
            if sequences[0].prefix.numel():
                for start in range(starts[0], ends[-1], TILE_TOKENS):
                    self._tiles.append((sequences[0].prefix, slice(start, min(start + TILE_TOKENS, ends[-1]))))

        # Sequences with one new token are swept together, page by page, unless most of the pages are others'.
        singles = {sequence: start for sequence, start, stop in spans if stop - start == 1}
        owned = [page for sequence in singles for page in sequence.pages]
        self._sweep = _Sweep(singles, device) if owned and 3 * len(owned) > max(owned) else None
        self._runs = []
        for sequence, start, stop in spans:
            if not (self._sweep and sequence in singles):
                total = sequence.length + stop - start
                future = torch.full((stop - start, total), -torch.inf, device=device).triu(sequence.length + 1)
                self._runs.append(
                    (slice(start, stop), pages.rows(sequence, 0, total), future.repeat_interleave(group, 0))
                )

    def __call__(self, layer: int, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Store `keys` and `values[head, token, unit]`, and attend with scaled `queries[head, token, group, unit]`."""
        for store, new in ((self._pages.keys, keys), (self._pages.values, values)):
            store[layer].flatten(0, 2).index_copy_(0, self._new_rows.flatten(), new.flatten(0, 1))
        result, totals = torch.empty_like(queries), torch.empty_like(queries[..., :1])
        if self._sweep:
            tokens = self._sweep.tokens
            result[:, tokens], totals[:, tokens] = self._sweep(
                queries, self._pages.keys[layer], self._pages.values[layer]
            )
        for span, rows, future in self._runs:
            result[:, span], totals[:, span] = _attend(queries[:, span], *self._pages.read(layer, rows), future)
        for prefix, span in self._tiles:
            shared, shared_totals = _attend(queries[:, span], prefix[layer, 0], prefix[layer, 1])
            result[:, span].lerp_(shared, (shared_totals - totals[:, span]).sigmoid_())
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
    queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, mask: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Softmax attention, and the logarithm of each softmax's total."""
    scores = torch.bmm(queries.flatten(1, 2), keys.mT)
    if mask is not None:
        scores += mask
    weights = scores.softmax(-1)
    totals = scores.amax(-1) - weights.amax(-1).log()
    return torch.bmm(weights, values).view(queries.shape), totals.view(*queries.shape[:-1], 1)
