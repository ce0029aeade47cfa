"""Keys and values in pages, so that a sequence takes the memory that it needs and none is padded to another."""

import heapq
from dataclasses import dataclass, field

import torch

PAGE_TOKENS = 64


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
