"""A bounded, thread-safe cache of what was computed from the latest texts."""

import hashlib
import threading
from collections import OrderedDict
from typing import Generic, TypeVar

Value = TypeVar("Value")


class RecentTexts(Generic[Value]):
    """The least recently used entry goes first. Keys are hashes, so a long text takes no more room than a short one."""

    def __init__(self, size: int) -> None:
        self.size, self._lock = size, threading.Lock()
        self._values: OrderedDict[bytes, Value] = OrderedDict()

    def get(self, text: str) -> Value | None:
        key = _key(text)
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, text: str, value: Value) -> None:
        key = _key(text)
        with self._lock:
            self._values[key] = value
            if len(self._values) > self.size:
                self._values.popitem(last=False)

    def __len__(self) -> int:
        return len(self._values)


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
